#pragma once

#if __has_include(<AMReX_Amr.H>)
#include "belay/amrex/amr_levels.hpp"
#endif

#include <sstream>

#include "belay/amrex/fields.hpp"
#include "belay/amrex/level_scope.hpp"

namespace belay::amrex {

/// Protects an AMReX code. Level N's data has names that begin with "levelN/".
///
/// Make it before the levels exist, say what to protect, and call resume_or. All ranks make the
/// same calls. What it is given must outlive it, and it must be gone before amrex::Finalize.
class Guard {
 public:
  /// Collective. Inputs such as `belay.disk.every` override `options`. A restore calls the code's
  /// ClearLevel and MakeNewLevelFromScratch for each level whose boxes or ranks differ.
  explicit Guard(::amrex::AmrCore& amr, Options options = {})
      : Guard(std::in_place_type<detail::Mesh>, amr, std::move(options)) {}

#if __has_include(<AMReX_Amr.H>)
  /// Also protects the time, the counters, and the new data of each state that AMReX would put into
  /// its own checkpoints. A restore remakes levels as a regrid does, and then calls post_regrid.
  explicit Guard(::amrex::Amr& amr, Options options = {})
      : Guard(std::in_place_type<detail::AmrLevels>, amr, std::move(options)) {
    track_time(static_cast<detail::AmrLevels&>(*mesh_).clock());
    const ::amrex::DescriptorList& states = ::amrex::AmrLevel::get_desc_lst();
    for (int type = 0; type < states.size(); ++type) {
      if (states[type].store_in_checkpoint()) state_data(type, "state" + std::to_string(type));
    }
  }

  /// For an Amr: gives a state its name and checks. `options` need name only those of the
  /// descriptor's components that have checks of their own. For `lends`, see lent_field.
  void state_data(int type, const std::string& name, FieldOptions options = {},
                  bool lends = false) {
    auto* const amr = dynamic_cast<::amrex::Amr*>(&mesh_->amr());
    if (amr == nullptr || type < 0 || type >= ::amrex::AmrLevel::get_desc_lst().size())
      throw Error(ErrorCode::invalid_argument, "there is no state of type " + std::to_string(type));
    options.components = detail::AmrLevels::components(type, options.components);
    using Fields = detail::LevelFields<::amrex::MultiFab>;
    const Fields::Getter old = [=](int level) {
      ::amrex::StateData& data = amr->getLevel(level).get_state_data(type);
      return data.hasOldData() ? &data.oldData() : nullptr;
    };
    keep(type, std::make_unique<Fields>(
                   *amr, name, std::move(options),
                   [=](int level) { return &amr->getLevel(level).get_new_data(type); },
                   lends ? old : nullptr));
  }
#endif

  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;

  // What to protect. These calls are local, and come before resume_or.

  /// `levels` has a MultiFab or iMultiFab for each level: as a container, perhaps of pointers, or
  /// as a function of the level. With an array of them, the names end in _x, _y and _z, or in
  /// numbers if there are more. Of `options`, give the components, checks and flags.
  template <class Levels>
  void field(const std::string& name, Levels&& levels, const FieldOptions& options = {}) {
    const auto now = detail::by_level(std::forward<Levels>(levels));
    add_fields(name, options, now, now, false);
  }
  /// The same, but snapshots hold the memory and take no copy. Call overwrite() on the new time
  /// level after each swap with `old`, and write() before any other change to it.
  template <class Levels, class Old>
  void lent_field(const std::string& name, Levels&& levels, Old&& old,
                  const FieldOptions& options = {}) {
    add_fields(name, options, detail::by_level(std::forward<Levels>(levels)),
               detail::by_level(std::forward<Old>(old)), true);
  }

  /// The container must have its runtime components. The checks apply to its real numbers.
  template <class Container>
  void particles(const std::string& name, Container& container, const Checks& checks = {}) {
    require_not_begun();
    std::vector<std::string> names;
    particles_.push_back(std::make_unique<detail::Particles<Container>>(
        state_, name + "/", container, detail::all_levels, Flags{}, checks, names));
  }

  /// One number for each level up to max_level, the same on all ranks. The container must not be
  /// reallocated. Levels that a checkpoint lacks keep the values that they have.
  template <class Values>
  void per_level(const std::string& name, Values& values) {
    require_not_begun();
    if (static_cast<int>(values.size()) <= mesh_->amr().maxLevel())
      throw Error(ErrorCode::invalid_argument, "it needs a value for each level up to max_level",
                  {.array = name});
    for (int level = 0; level <= mesh_->amr().maxLevel(); ++level)
      state_.bind(detail::level_group(level) + name, values[level]);
  }

  /// A number that holds its value from the inputs now, and that the code changes after a fall. A
  /// rollback leaves it alone. A restart restores it, unless the inputs have changed.
  template <class Number>
    requires std::is_arithmetic_v<Number>
  void remedy(const std::string& name, Number& value) {
    require_not_begun();
    state_.bind(name, value, kept);
    const auto stored = state_.allocate<Number>("inputs/" + name, 1, kept | replicated);
    stored.write()[0] = value;
    remedies_.emplace_back([this, name, stored, &value, input = value] {
      if (stored.read()[0] == input) return;
      std::ostringstream message;
      message << name << " is now " << input << " in the inputs, and no longer " << stored.read()[0]
              << ". That replaces the checkpoint's " << value;
      if (::amrex::ParallelDescriptor::MyProc() == 0)
        service_.options().logger(Severity::warning, message.str());
      stored.write()[0] = value = input;
    });
  }

  /// The variable with the simulated time. See Service::track_time.
  void track_time(const ::amrex::Real& time) {
    if (std::exchange(clock_, &time) == nullptr) service_.track_time("mesh/time");
  }
  /// See Service::on_fault. It may write a plotfile.
  void on_fault(std::function<void(const Fault&)> callback) {
    service_.on_fault(std::move(callback));
  }

  // Running. All are collective, and are described in Service.

  /// Goes on from the newest good copy, or else calls `initialise` and starts a run. Returns
  /// whether it has resumed.
  bool resume_or(const std::function<void()>& initialise, const RestoreOptions& options = {}) {
    if (service_.try_resume(restorer(options))) return true;
    initialise();
    agree(detail::communicator(), [&] { bind_fields(); });
    prepare();
    service_.start();
    return false;
  }
  SnapshotCopy restart(const std::filesystem::path& path, const RestoreOptions& options = {}) {
    return service_.restart(path, restorer(options));
  }
  [[nodiscard]] std::optional<Fall> finish_step(const CheckResult& own_check = {}) {
    prepare();
    std::optional<Fall> fall = service_.finish_step(own_check);
    if (fall) settle(false);
    return fall;
  }
  SnapshotCopy rollback() {
    prepare();
    const SnapshotCopy restored = service_.rollback();
    settle(false);
    return restored;
  }
  /// Saves the level's fields and per-level values, and the `extras` for as long as the scope
  /// lives: flux registers, MultiFabs, this level of a particle container, variables, containers of
  /// those, and pointers to those, which may be null.
  template <class... Extra>
  [[nodiscard]] LevelScope level_scope(int level, Extra&&... extras) {
    return LevelScope(state_, service_, *mesh_, level, std::forward<Extra>(extras)...);
  }
  void close() { service_.close(); }

  /// For all else. The guard uses the service's before_capture and on_rollback, and only the
  /// guard's calls may restore the state.
  [[nodiscard]] Registry& registry() { return state_; }
  [[nodiscard]] Service& service() { return service_; }

 private:
  template <class Kind, class Amr>
  Guard(std::in_place_type_t<Kind> /*kind*/, Amr& amr, Options options)
      : mesh_(std::make_unique<Kind>(amr, state_)),
        service_(detail::communicator(), state_, detail::with_inputs(std::move(options))) {
#if defined(AMREX_USE_CUDA)
    state_.set_stream(::amrex::Gpu::gpuStream());
#endif
    service_.before_capture([this] { pack(); });
    service_.on_rollback([this] { rebuild(); });
  }

  void require_not_begun() const {
    if (has_begun_)
      throw Error(ErrorCode::invalid_call, "say what to protect before resume_or or restart");
  }

  /// States have the keys from 0, so that a later call can replace one.
  void keep(int key, std::unique_ptr<detail::AnyLevelFields> fields) {
    require_not_begun();
    fields_[key] = std::move(fields);
  }

  template <class Now, class Old>
  void add_fields(const std::string& name, const FieldOptions& options, const Now& now,
                  const Old& old, bool lends) {
    using Data = std::remove_pointer_t<decltype(now(0))>;
    if constexpr (requires(Data& fabs) { fabs.ixType(); }) {
      using Fields = detail::LevelFields<Data>;
      keep(-1 - static_cast<int>(fields_.size()),
           std::make_unique<Fields>(mesh_->amr(), name, options, now,
                                    lends ? typename Fields::Getter(old) : nullptr));
    } else {
      constexpr std::size_t count = [] {
        if constexpr (requires { std::tuple_size<Data>::value; }) return std::tuple_size_v<Data>;
        return std::size_t{AMREX_SPACEDIM};
      }();
      for (std::size_t at = 0; at < count; ++at) {
        const auto one_of = [&](const auto& all) {
          return [at, all, name](int level) {
            Data* const parts = all(level);
            const std::size_t size = parts != nullptr ? std::size(*parts) : 0;
            if (size != 0 && size != count) {
              throw Error(ErrorCode::size_mismatch,
                          "a level has " + std::to_string(size) +
                              " MultiFabs, and not one for each dimension; protect each by itself",
                          {.array = name});
            }
            return size != 0 ? detail::pointer_to((*parts)[at]) : nullptr;
          };
        };
        add_fields(name + '_' + (count <= 3 ? std::string(1, "xyz"[at]) : std::to_string(at)),
                   options, one_of(now), one_of(old), lends);
      }
    }
  }

  void bind_fields() {
    has_begun_ = true;
    for (const auto& [key, fields] : fields_) fields->bind(state_);
  }

  void prepare() {
    detail::wait_for_amrex();
    if (clock_ != nullptr) mesh_->time = *clock_;
  }

  void pack() {
    prepare();
    mesh_->pack();
    for (int level = 0; level <= mesh_->amr().finestLevel(); ++level) mesh_->pack_level(level);
    for (const auto& particles : particles_) particles->pack();
  }

  // Making a level sets its times and counters, which a rollback has just restored.
  void rebuild() {
    std::vector<std::pair<AnyArray, std::vector<std::byte>>> values;
    agree(detail::communicator(), [&] {
      for (const AnyArray& array : state_.arrays({.flags = replicated})) {
        if (array.options().flags.has(on_device) || array.name().starts_with("mesh/")) continue;
        values.emplace_back(array,
                            std::vector(array.read_bytes().begin(), array.read_bytes().end()));
      }
    });
    mesh_->rebuild();
    for (const auto& [array, bytes] : values) {
      if (bytes.size() == array.read_bytes().size() &&
          !std::ranges::equal(bytes, array.read_bytes()))
        std::ranges::copy(bytes, array.write_bytes().begin());
    }
    unpack_levels();
  }

  void unpack_levels() {
    for (int level = 0; level <= mesh_->amr().finestLevel(); ++level) mesh_->unpack_level(level);
    detail::wait_for_amrex();
  }

  void settle(bool has_mesh_moved) {
    for (const auto& particles : particles_) particles->settle(has_mesh_moved);
    mesh_->settle();
  }

  Restorer restorer(const RestoreOptions& given) {
    return [this, &given](Checkpoint& checkpoint) {
      checkpoint.restore(state_, {.only = {"mesh/"}});
      const auto [stored_levels, has_moved] = mesh_->adapt();
      mesh_->begin_restart();
      mesh_->rebuild();
      detail::wait_for_amrex();
      bind_fields();

      const int levels = mesh_->amr().maxLevel() + 1;
      RestoreOptions options = given;
      options.except.emplace_back("mesh/");
      for (int level = std::min(levels, stored_levels); level < std::max(levels, stored_levels);
           ++level)
        options.except.push_back(detail::level_group(level));
      for (const auto& [key, fields] : fields_)
        fields->want_boxes(std::min(levels, stored_levels), options);
      checkpoint.restore(state_, options);
      unpack_levels();
      mesh_->end_restart(stored_levels);
      settle(has_moved || checkpoint.contents().ranks != ::amrex::ParallelDescriptor::NProcs());
      for (const auto& prefer_inputs : remedies_) prefer_inputs();
      detail::wait_for_amrex();
    };
  }

  Registry state_{detail::registry_options()};
  std::unique_ptr<detail::Mesh> mesh_;
  std::map<int, std::unique_ptr<detail::AnyLevelFields>> fields_;
  std::vector<std::unique_ptr<detail::AnyParticles>> particles_;
  std::vector<std::function<void()>> remedies_;
  const ::amrex::Real* clock_ = nullptr;
  bool has_begun_ = false;
  Service service_;
};

}  // namespace belay::amrex
