// Random sequences of registry operations, snapshots and rollbacks, against plain maps of vectors.

#include <rapidcheck.h>

#include <cstdlib>
#include <deque>
#include <map>
#include <random>

#include "belay/fault_injection.hpp"
#include "support/protected_state.hpp"

namespace belay::test {
namespace {

using Values = std::vector<std::int64_t>;
using Model = std::map<std::string, Values>;

struct Name {
  std::string text;
  Flags flags;
  bool is_bound = false;
};

const std::vector<Name>& names() {
  static const std::vector<Name> all{{"copied", {}},
                                     {"shared/a", by_reference},
                                     {"shared/b", by_reference},
                                     {"scratch", scratch},
                                     {"bound", {}, true},
                                     {"kept", kept | by_reference},
                                     {"zeroed", zeroed | by_reference}};
  return all;
}

class Machine {
 public:
  Machine(int depth, bool write_protect)
      : depth_(depth), run_({.memory = {.depth = depth}}, {.write_protect = write_protect}) {}

  void apply(std::uint32_t seed) {
    random_.seed(seed);
    const Name& name = names()[pick(names().size())];
    const std::size_t choice = pick(16);
    if (choice < 3) {
      snapshot();
    } else if (choice < 5) {
      rollback();
    } else if (choice == 5) {
      damage();
    } else if (!live_.contains(name.text)) {
      create(name);
    } else {
      change(name.text, choice);
    }
  }

  void compare() {
    RC_ASSERT(run_.state.arrays().size() == live_.size());
    for (const auto& [name, handle] : handles_) {
      RC_ASSERT(handle.exists() == live_.contains(name));
      if (!handle.exists()) continue;
      std::ranges::fill(handle.ghosts(), -1);
      const bool is_equal = std::ranges::equal(handle.read(), live_[name]);
      RC_ASSERT(is_equal);
    }
    RC_ASSERT(run_.service.snapshots().size() == ring_.size());
  }

 private:
  struct Saved {
    std::uint64_t id;
    Model arrays;
    bool damaged = false;
  };

  std::size_t pick(std::size_t count) { return random_() % count; }
  // Now and then more than one block.
  std::size_t pick_rows() { return pick(pick(8) == 0 ? 9000 : 40); }
  void fill(std::span<std::int64_t> view, Values& model) {
    model.resize(view.size());
    std::iota(model.begin(), model.end(), static_cast<std::int64_t>(random_()));
    std::ranges::copy(model, view.begin());
  }

  void create(const Name& name) {
    Array<std::int64_t> array;
    if (name.is_bound) {
      bound_ = std::make_unique<Values>(pick_rows());
      array = run_.state.bind(name.text, *bound_, name.flags);
    } else {
      array = run_.state.allocate<std::int64_t>(name.text, pick_rows(), name.flags);
    }
    fill(array.write(), live_[name.text]);
    handles_.emplace(name.text, array);  // The first handle to a name has to work for good.
  }

  void change(const std::string& name, std::size_t choice) {
    const auto& array = handles_[name];
    Values& model = live_[name];
    if (choice == 6) {
      if (!array.owned()) bound_.reset();
      run_.state.remove(name);
      live_.erase(name);
    } else if (choice == 7) {
      model.resize(pick_rows());
      array.resize(model.size());
    } else if (choice == 8) {
      array.reserve(pick_rows());
    } else if (choice == 9 && array.owned()) {
      array.set_ghost_rows(pick(20));
    } else if (choice == 10) {
      fill(array.overwrite(pick_rows()), model);
    } else if (choice == 11) {
      reorder(array, model);
    } else if (choice >= 12 && choice <= 14 && array.owned()) {
      exchange(name, choice);
    } else if (!model.empty()) {
      const std::size_t row = pick(model.size());
      array.write()[row] = model[row] = static_cast<std::int64_t>(random_());
    }
  }

  void reorder(const AnyArray& array, Values& model) {
    std::vector<std::uint64_t> order(model.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random_);
    run_.state.reorder(array, order);
    const Values old = model;
    for (std::size_t row = 0; row < order.size(); ++row) model[row] = old[order[row]];
  }

  void exchange(const std::string& name, std::size_t choice) {
    const Name& other = names()[pick(names().size())];
    if (other.is_bound || other.text == name) return;
    if (!live_.contains(other.text)) {
      handles_.emplace(other.text, run_.state.duplicate(handles_[name], other.text, other.flags));
      live_[other.text] = live_[name];
    } else if (choice == 12) {
      run_.state.replace(handles_[name], handles_[other.text]);
      live_[name] = live_.extract(other.text).mapped();
    } else {
      run_.state.swap(handles_[name], handles_[other.text]);
      std::swap(live_[name], live_[other.text]);
    }
  }

  void snapshot() {
    ring_.push_back({run_.service.snapshot().id, live_});
    if (std::ssize(ring_) > depth_) ring_.pop_front();
  }

  void damage() {
    if (ring_.empty() || ring_.back().damaged) return;
    ring_.back().damaged = damage_newest_snapshot(run_.service);
  }

  void rollback() {
    std::optional<std::uint64_t> id;
    if (!ring_.empty() && pick(2) == 0) {
      const std::size_t place = pick(ring_.size());
      if (ring_[place].damaged) return;
      id = ring_[place].id;
      ring_.resize(place + 1);
    }
    while (!ring_.empty() && ring_.back().damaged) ring_.pop_back();
    if (ring_.empty()) {
      RC_ASSERT_THROWS_AS(run_.service.rollback(), Error);
      return;
    }
    RC_ASSERT((id ? run_.service.rollback(*id) : run_.service.rollback()).id == ring_.back().id);
    const Model& saved = ring_.back().arrays;
    for (const Name& name : names()) {
      if (name.flags.has(kept) || name.flags.has(scratch)) continue;
      live_.erase(name.text);
      if (saved.contains(name.text)) live_[name.text] = saved.at(name.text);
      if (saved.contains(name.text) && name.flags.has(zeroed))
        std::ranges::fill(live_[name.text], 0);
    }
  }

  int depth_;
  std::unique_ptr<Values> bound_;
  ProtectedState run_;
  std::map<std::string, Array<std::int64_t>> handles_;
  Model live_;
  std::deque<Saved> ring_;
  std::minstd_rand random_;
};

TEST(Model, RandomOperationsMatchIt) {
  setenv("RC_PARAMS", "seed=20261225 max_success=600 max_size=300", 0);
  EXPECT_TRUE(rc::check([] {
    const auto seeds = *rc::gen::container<std::vector<std::uint32_t>>(
        rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<std::uint32_t>())));
    Machine machine(*rc::gen::element(1, 2, 4), *rc::gen::element(false, true));
    for (const std::uint32_t seed : seeds) {
      machine.apply(seed);
      machine.compare();
    }
  }));
}

}  // namespace
}  // namespace belay::test
