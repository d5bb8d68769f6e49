#include <fmt/core.h>
#include <algorithm>
#include <limits>

#include "bindings/c/handles.hpp"

using namespace belay::c;

namespace {

template <class Handle>
auto& service_of(Handle* service) {
  return not_null(service, "the service")->service;
}

void note_restored(belay_service* service, const std::optional<belay::SnapshotCopy>& copy) {
  if (copy) service->restored_level = static_cast<int>(copy->level);
}

void give_indices(std::int64_t* result, const belay::CellIndex& cell) {
  if (result != nullptr) std::ranges::copy(cell.indices(), result);
}

std::function<void()> event_from(belay_service* service, belay_event_function callback,
                                 void* context) {
  if (callback == nullptr) return {};
  return [=] {
    const int result = callback(context);
    entering(service);
    require_success(result);
  };
}

template <class Check>
int judge(belay_service* service, std::string_view prefix, int* good, Check&& check) {
  return guarded([&] {
    give(good, 0);
    const std::optional<belay::Fault> fault = std::forward<Check>(check)(entering(service, prefix));
    if (fault) service->fault = *fault;
    give(good, !fault);
  });
}

// A rank with a bad level still makes the call, with a step that is refused everywhere, so that
// the others do not wait for it.
template <class Call>
void with_request(int level, std::int64_t step, Call&& call) {
  if (level >= BELAY_LEVEL_DEVICE && level <= BELAY_LEVEL_DISK) {
    return call({.step = step == BELAY_CURRENT_STEP ? std::nullopt : std::optional(step),
                 .level = static_cast<belay::Level>(level)});
  }
  std::ignore = guarded([&] { call({.step = -1}); });
  refuse(fmt::format("{} is no level", level));
}

}  // namespace

int belay_service_create(MPI_Comm comm, belay_registry* registry, const belay_options* options,
                         belay_service** service) {
  return guarded([&] {
    give(service, nullptr);
    belay::agree(usable(comm), [&] {
      not_null(registry, "the registry");
      not_null(service, "the place for the service");
    });
    const belay_options chosen = options != nullptr ? *options : belay_options{};
    auto* const made = new belay_service{{comm, registry->state, chosen.options}, chosen.restore};
    made->restore_registry = [registry](belay::Checkpoint& checkpoint,
                                        const belay::RestoreOptions& how) {
      checkpoint.restore(registry->state, how);
    };
    made->service.on_fault([made](const belay::Fault& fault) {
      made->fault = fault;
      if (made->on_fault) made->on_fault();
    });
    *service = made;
  });
}

void belay_service_destroy(belay_service* service) { delete service; }

int belay_add_check(belay_service* service, const char* name, belay_check_function check,
                    void* context) {
  return guarded([&] {
    not_null(check, "the check");
    service_of(service).add_check(not_null(name, "the check's name"),
                                  [=] { return check(context) != 0; });
  });
}

int belay_conserve(belay_service* service, const char* name, belay_terms_function add_terms,
                   void* context, double relative_tolerance, double absolute_tolerance) {
  return guarded([&] {
    not_null(add_terms, "the function for the terms");
    const auto add = [=](belay::ExactSum& sum) {
      belay_sum handle{&sum};
      add_terms(&handle, context);
    };
    service_of(service).conserve(not_null(name, "the sum's name"), add,
                                 {relative_tolerance, absolute_tolerance});
  });
}

int belay_conserve_sum(belay_service* service, const char* name, const belay_terms* terms,
                       size_t count, double relative_tolerance, double absolute_tolerance) {
  return guarded([&] {
    std::vector<belay::SumTerms> all;
    for (const belay_terms& its : std::span(not_null(terms, "the array of terms"), count)) {
      const double* const table =
          its.table_size != 0 ? not_null(its.weight_table, "the table of weights") : nullptr;
      all.push_back({not_null(its.array, "the array's name"),
                     text_or_empty(its.component),
                     text_or_empty(its.weights),
                     {table, table + its.table_size}});
    }
    service_of(service).conserve_sum(not_null(name, "the sum's name"), std::move(all),
                                     {relative_tolerance, absolute_tolerance});
  });
}

int belay_on_fault(belay_service* service, belay_event_function callback, void* context) {
  return guarded(
      [&] { not_null(service, "the service")->on_fault = event_from(service, callback, context); });
}

int belay_on_rollback(belay_service* service, belay_event_function callback, void* context) {
  return guarded([&] {
    std::function<void()> event = event_from(not_null(service, "the service"), callback, context);
    if (!service->copy_out) return service->service.on_rollback(std::move(event));
    service->service.on_rollback([service, event = std::move(event)] {
      service->copy_out({});
      if (event) event();
    });
  });
}

int belay_before_capture(belay_service* service, belay_event_function callback, void* context) {
  return guarded(
      [&] { service_of(service).before_capture(event_from(service, callback, context)); });
}

int belay_sum_add(belay_sum* sum, const double* terms, size_t count) {
  return guarded([&] {
    not_null(sum, "the sum");
    if (count != 0) sum->sum->add({not_null(terms, "the array of terms"), count});
  });
}

int belay_rebase(belay_service* service, const char* name) {
  return guarded([&] { service_of(service).rebase(not_null(name, "the sum's name")); });
}

int belay_track_time(belay_service* service, const char* name) {
  return guarded([&] { service_of(service).track_time(not_null(name, "the array's name")); });
}

int belay_start(belay_service* service, int64_t step) {
  return guarded([&] { entering(service).start(step); });
}

int belay_try_resume(belay_service* service, int* resumed) {
  return guarded([&] {
    give(resumed, 0);
    const auto copy = entering(service).try_resume(restorer_of(*service));
    note_restored(service, copy);
    give(resumed, copy.has_value());
  });
}

int belay_resume(belay_service* service, int* resumed) {
  int found = 0;
  const int result = belay_try_resume(service, &found);
  give(resumed, found);
  return result != BELAY_OK || found != 0 ? result : belay_start(service, 0);
}

int belay_restart(belay_service* service, const char* path) {
  return guarded([&] {
    belay::Service& own = entering(service);
    // A rank without a path still makes the call, so that the others do not wait for it.
    if (path == nullptr) std::ignore = guarded([&] { own.restart("", belay::Restorer{}); });
    note_restored(service, own.restart(not_null(path, "the path"), restorer_of(*service)));
  });
}

int belay_finish_step(belay_service* service, int passed, int* attempt) {
  return guarded([&] {
    give(attempt, 0);
    const auto fall = entering(service).finish_step(passed != 0);
    if (!fall) return;
    give(attempt, fall->attempt);
    note_restored(service, fall->restored);
  });
}

int belay_check(belay_service* service, int passed, int* good) {
  return judge(service, {}, good, [&](belay::Service& own) { return own.check(passed != 0); });
}

int belay_check_group(belay_service* service, const char* group, int passed, int* good) {
  group = text_or_empty(group);
  return judge(service, group, good,
               [&](belay::Service& own) { return own.check_group(group, passed != 0); });
}

int belay_snapshot_group(belay_service* service, const char* group, int passed, int* good) {
  group = text_or_empty(group);
  return judge(service, group, good,
               [&](belay::Service& own) { return own.snapshot_group(group, passed != 0); });
}

int belay_rollback_group(belay_service* service, const char* group) {
  group = text_or_empty(group);
  return guarded([&] {
    entering(service, group).rollback_group(group);
    if (service->copy_out) service->copy_out(group);
  });
}

int belay_drop_group(belay_service* service, const char* group) {
  return guarded([&] { service_of(service).drop_group(not_null(group, "the group")); });
}

int belay_check_replay(belay_service* service, belay_event_function step,
                       belay_event_function rebuild, void* context, int* same) {
  return judge(service, {}, same, [&](belay::Service& own) {
    return own.check_replay(event_from(service, step, context),
                            event_from(service, rebuild, context));
  });
}

int belay_snapshot(belay_service* service, int level, int64_t step, uint64_t* id) {
  return guarded([&] {
    belay::Service& own = entering(service);
    with_request(level, step, [&](const belay::SnapshotRequest& request) {
      give(id, own.snapshot(request).id);
    });
  });
}

int belay_begin_snapshot(belay_service* service, int level, int64_t step) {
  return guarded([&] {
    belay::Service& own = entering(service);
    with_request(level, step,
                 [&](const belay::SnapshotRequest& request) { own.begin_snapshot(request); });
  });
}

int belay_add_to_snapshot(belay_service* service, const char* name) {
  return guarded([&] {
    entering(service, text_or_empty(name)).add_to_snapshot(not_null(name, "the array's name"));
  });
}

int belay_commit_snapshot(belay_service* service, uint64_t* id) {
  return guarded([&] { give(id, entering(service).commit_snapshot().id); });
}

int belay_rollback(belay_service* service, uint64_t id) {
  return guarded([&] {
    belay::Service& own = entering(service);
    note_restored(service, id == 0 ? own.rollback() : own.rollback(id));
  });
}

int belay_wait(belay_service* service) {
  return guarded([&] { service_of(service).wait(); });
}

int belay_close(belay_service* service) {
  return guarded([&] { service_of(service).close(); });
}

int belay_suspend(belay_service* service) {
  return guarded([&] { service_of(service).suspend(); });
}

int belay_step(const belay_service* service, int64_t* step) {
  return guarded([&] { give(step, service_of(service).step()); });
}

int belay_stop_reason(const belay_service* service, int* reason) {
  return guarded([&] {
    const auto stop = service_of(service).stop_reason();
    give(reason, stop ? BELAY_STOP_WALL_TIME + static_cast<int>(*stop) : BELAY_STOP_NONE);
  });
}

int belay_clear_stop(belay_service* service) {
  return guarded([&] { service_of(service).clear_stop(); });
}

int belay_restored_level(const belay_service* service, int* level) {
  return guarded([&] { give(level, not_null(service, "the service")->restored_level); });
}

const char* belay_fault_reason(const belay_service* service) {
  return service != nullptr ? service->fault.reason.c_str() : "";
}

int belay_fault_place(const belay_service* service, const char** array, const char** component,
                      int64_t cell[], double* value) {
  return guarded([&] {
    const belay::Fault& fault = not_null(service, "the service")->fault;
    give(array, fault.array.c_str());
    give(component, fault.component.c_str());
    give_indices(cell, fault.cell);
    give(value, fault.value.value_or(std::numeric_limits<double>::quiet_NaN()));
  });
}

int belay_bad_cells(const belay_service* service, const char* name, uint64_t* count,
                    int64_t first[], int64_t last[]) {
  return guarded([&] {
    const auto& all = not_null(service, "the service")->fault.bad_cells;
    const auto found =
        std::ranges::find(all, not_null(name, "the array's name"), &belay::BadCells::array);
    give(count, found != all.end() ? found->count : 0);
    if (found == all.end()) return;
    give_indices(first, found->first);
    give_indices(last, found->last);
  });
}
