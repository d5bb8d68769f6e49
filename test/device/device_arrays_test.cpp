#include <xxhash.h>

#include <cmath>

#include "device/device_fixture.hpp"
#include "device/xxh3_port.hpp"
#include "encode/block_pass.hpp"
#include "service/engine.hpp"

namespace belay::test {
namespace {

using Bytes = std::vector<std::byte>;
using Ints = std::vector<int>;

class DeviceArrays : public OnDevice {};
BELAY_ON_BOTH_DEVICES(DeviceArrays);

TEST(Xxh3Port, MatchesTheLibraryAtEveryLength) {
  const Bytes bytes = random_bytes(1025, 1);
  const detail::HashKeys keys = detail::hash_keys();
  for (unsigned length = 1; length <= 1024; ++length) {
    ASSERT_EQ(detail::xxh3_port::hash(keys, &bytes[1], length), XXH3_64bits(&bytes[1], length))
        << length;
  }
}

TEST(NoGpu, AskingForOneIsAClearError) {
  Registry state({.gpu = {.ordinal = device_count()}});
  EXPECT_TRUE(throws(ErrorCode::device_failed, "array 'H': cannot use",
                     [&] { state.allocate<double>("H", 1, on_device); }));
  EXPECT_FALSE(state.contains("H"));
}

TEST_P(DeviceArrays, AnySizeAndAlignmentGetsTheHostsChecksums) {
  DeviceState run(gpu);
  const Bytes bytes = random_bytes(3 << 20, rank());
  const auto arena = run.make("arena", bytes, scratch);
  std::vector<std::span<const std::byte>> expected;
  std::size_t offset = 0;
  for (const std::size_t alignment : {16, 8, 4, 1}) {
    for (const std::size_t size :
         {0, 1, 15, 241, 1023, 1024, 1025, 5000, 64'513, 65'535, 65'536, 65'537, 150'000}) {
      offset = (offset / 32 * 32) + 32 + alignment;
      run.state.bind(fmt::format("{:03}", expected.size()), arena.write().subspan(offset, size),
                     on_device);
      expected.push_back(std::span(bytes).subspan(offset, size));
      offset += size;
    }
  }
  run.service.start();
  const auto snapshot = detail::Engine::of(run.service).levels.rings().newest().snapshot;
  for (std::size_t array = 0; array < expected.size(); ++array) {
    std::vector<std::uint64_t> on_host;
    for (auto rest = expected[array]; !rest.empty();) {
      const auto block = rest.first(std::min(rest.size(), detail::block_bytes));
      on_host.push_back(detail::block_checksum(block));
      rest = rest.subspan(block.size());
    }
    EXPECT_EQ(to_vector(snapshot->checksums(array)), on_host) << array;
  }
  for (const AnyArray& array : run.state.arrays({.flags = restart_data})) {
    run.put(array.write_bytes(), Bytes(array.size()));
  }
  EXPECT_EQ(run.service.rollback().level, Level::device);
  EXPECT_TRUE(run.get(arena) == bytes);
}

template <class T>
void expect_found(const std::shared_ptr<detail::Device>& gpu, T good, T bad, const Checks& checks,
                  std::string_view words) {
  DeviceState run(gpu);
  const std::vector<T> values((66'000 / sizeof(T)) + 300, good);
  const auto arena = run.make("arena", values, scratch);
  for (const std::size_t shift : {0, 1}) {
    const auto array =
        run.state.bind("a", arena.write().subspan(shift), {.flags = on_device, .checks = checks});
    EXPECT_FALSE(run.service.check());
    for (const std::size_t index : {std::size_t{0}, std::size_t{131}, 65'535 / sizeof(T),
                                    65'536 / sizeof(T), array.size() - 1}) {
      run.put(array.write().subspan(index), {bad});
      run.put(array.write().last(1), {bad});
      const Fault fault = run.service.check().value();
      EXPECT_EQ(fault.index, index);
      EXPECT_NE(fault.reason.find(words), std::string::npos) << fault.reason;
      run.put(arena.write(), values);
    }
    run.state.remove(array);
  }
}

TEST_P(DeviceArrays, ChecksFindTheFirstBadElement) {
  expect_found<double>(gpu, 1, NAN, finite, "is NaN");
  expect_found<float>(gpu, 1, 0, positive, "is 0, not positive");
  expect_found<std::int32_t>(gpu, -3, 8, within(-3, 7), "is 8, above 7");
  expect_found<std::int64_t>(gpu, 0, -1, non_negative, "is -1, below 0");
  expect_found<std::uint8_t>(gpu, 9, 10, within(0, 9), "is 10");
  expect_found<std::array<double, 3>>(gpu, {1, 2, 3}, {1, 2, HUGE_VAL}, finite,
                                      "values[2] = infinite");
  expect_found<std::array<std::int16_t, 3>>(gpu, {1, 2, 3}, {1, 0, 3}, positive, "values[1] = 0");
}

TEST_P(DeviceArrays, HaveTheOperationsOfTheHost) {
  DeviceState run(gpu);
  const auto tags = run.make("tags", Ints{7, 8}, {.layout = "cells"});
  tags.resize(5000);
  tags.resize(3);
  EXPECT_EQ(run.get(tags), (Ints{7, 8, 0}));
  EXPECT_EQ(run.get(run.state.allocate<int>("zeros", 3, on_device | scratch)), Ints(3, 0));

  const auto right = run.make("right", Ints{1, 2, -1}, {.layout = "cells", .flags = local_index});
  const auto letters = run.make("letters", std::vector{'a', 'b', 'c'}, {.layout = "cells"});
  const auto on_host = run.ramp("on host", 3, 0, {.layout = "cells"});
  run.state.reorder_all({.layout = "cells"}, std::vector<std::uint64_t>{2, 0, 1});
  EXPECT_EQ(run.get(tags), (Ints{0, 7, 8}));
  EXPECT_EQ(run.get(right), (Ints{-1, 2, 0}));
  EXPECT_EQ(run.get(letters), (std::vector{'c', 'a', 'b'}));
  EXPECT_EQ(values_of(on_host), (std::vector<double>{2, 0, 1}));

  const auto downloaded = run.state.duplicate(tags, "downloaded", scratch);
  EXPECT_EQ(values_of(downloaded), (Ints{0, 7, 8}));
  run.state.replace(right, run.state.duplicate(downloaded, "uploaded", on_device));
  EXPECT_EQ(run.get(right), (Ints{0, 7, 8}));
  EXPECT_TRUE(throws(ErrorCode::invalid_argument, "on the device",
                     [&] { run.state.swap(tags, downloaded); }));
  Ints own{1};
  EXPECT_TRUE(throws(ErrorCode::invalid_argument, "is not memory of the registry",
                     [&] { run.state.bind("own", own, on_device); }));
  EXPECT_GT(run.state.memory_report().device_pool.peak_used_bytes, 20'000U);
}

TEST_P(DeviceArrays, OtherStreamsCanWaitForTheRegistrys) {
  DeviceState run(gpu);
  const auto array = run.make("a", Ints{1, 2});
  array.resize(3);
  DeviceStream other = gpu->make_stream();
  run.state.make_wait(other);
  EXPECT_EQ(run.get(array, other), (Ints{1, 2, 0}));

  run.put(array.write(), {4, 5, 6});
  run.state.set_stream(other);
  array.resize(9000);
  EXPECT_EQ(run.get(array, other)[2], 6);
}

TEST_P(DeviceArrays, ComeFromTheCallersAllocator) {
  struct Counting final : Allocator {
    void* allocate(std::size_t bytes, std::size_t alignment) override {
      total += bytes;
      return inner->allocate(bytes, alignment);
    }
    void deallocate(void* memory, std::size_t bytes, std::size_t alignment) noexcept override {
      inner->deallocate(memory, bytes, alignment);
    }
    std::shared_ptr<Allocator> inner;
    std::size_t total = 0;
  };
  const auto allocator = std::make_shared<Counting>();
  allocator->inner = gpu->device_allocator();
  DeviceState run(gpu, {}, {.gpu = {.allocator = allocator}});
  run.make("a", Ints(1024));
  EXPECT_EQ(allocator->total, 4096U);
}

}  // namespace
}  // namespace belay::test
