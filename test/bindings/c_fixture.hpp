#pragma once

#include <utility>

#include "belay/belay.h"
#include "support/support.hpp"

namespace belay::test {

#define EXPECT_OK(call) EXPECT_EQ(call, BELAY_OK) << belay_error_message()

inline testing::AssertionResult fails(int result, int code, std::string_view words) {
  const std::string message = belay_error_message();
  if (result == code && message.find(words) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "code " << result << ": " << message;
}

class CApi : public testing::Test {
 protected:
  CApi() {
    EXPECT_OK(belay_registry_create(&state));
    EXPECT_OK(belay_options_create(&options));
  }
  ~CApi() override {
    end_service();
    belay_options_destroy(options);
    belay_registry_destroy(state);
  }

  void make_service() {
    end_service();
    EXPECT_OK(belay_service_create(MPI_COMM_WORLD, state, options, &service));
  }
  void end_service() {
    if (service != nullptr) belay_close(service);
    belay_service_destroy(std::exchange(service, nullptr));
  }
  std::span<double> doubles(const char* name) {
    double* data = nullptr;
    std::size_t rows = 0;
    EXPECT_OK(belay_get(state, name, static_cast<void*>(&data), &rows));
    return {data, rows};
  }
  int finish_step(bool passed = true) {
    int attempt = -1;
    EXPECT_OK(belay_finish_step(service, passed, &attempt));
    return attempt;
  }

  belay_registry* state = nullptr;
  belay_options* options = nullptr;
  belay_service* service = nullptr;
};

}  // namespace belay::test
