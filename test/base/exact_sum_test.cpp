#include "belay/exact_sum.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <random>

#include "support/support.hpp"

namespace belay::test {
namespace {

double sum_of(const std::vector<double>& terms) {
  ExactSum sum;
  for (const double term : terms) sum.add(term);
  return sum.value();
}

std::vector<double> random_terms(std::size_t count, int spread, unsigned seed) {
  std::mt19937_64 random(seed);
  std::vector<double> terms(count);
  for (double& term : terms) {
    term = std::ldexp(std::uniform_real_distribution<>(-1, 1)(random),
                      std::uniform_int_distribution<>(-spread, spread)(random));
  }
  return terms;
}

TEST(ExactSum, RoundsOnce) {
  EXPECT_EQ(sum_of({}), 0);
  EXPECT_EQ(sum_of({1e300, 1, -1e300}), 1);
  EXPECT_EQ(sum_of({DBL_MAX, DBL_MAX, -DBL_MAX}), DBL_MAX);
  EXPECT_EQ(sum_of({DBL_TRUE_MIN, DBL_TRUE_MIN, -1, 1}), 2 * DBL_TRUE_MIN);
  EXPECT_EQ(sum_of({1, 0x1p-53}), 1) << "a tie goes to even";
  EXPECT_EQ(sum_of({1, 0x1p-53, 0x1p-900}), 1 + 0x1p-52);
  EXPECT_EQ(sum_of({-1, -0x1p-53, -0x1p-900}), -1 - 0x1p-52);
}

TEST(ExactSum, AddsTwoTermsAsTheProcessorDoes) {
  for (const int spread : {0, 30, 1020}) {
    const auto terms = random_terms(4000, spread, 1);
    for (std::size_t at = 0; at < terms.size(); at += 2) {
      ASSERT_EQ(sum_of({terms[at], terms[at + 1]}), terms[at] + terms[at + 1]);
    }
  }
}

TEST(ExactSum, KeepsWhatIsNotFinite) {
  EXPECT_EQ(sum_of({1, HUGE_VAL}), HUGE_VAL);
  EXPECT_EQ(sum_of({-DBL_MAX, -DBL_MAX}), -HUGE_VAL);
  EXPECT_TRUE(std::isnan(sum_of({HUGE_VAL, -HUGE_VAL})));
  std::vector<double> many(2000, 1.0);
  many[700] = NAN;
  ExactSum sum;
  sum.add(many);
  EXPECT_TRUE(std::isnan(sum.value()));
}

TEST(ExactSum, ASpanLosesNoBit) {
  for (const int spread : {0, 5, 14, 40, 1000}) {
    auto terms = random_terms(5000, spread, 2);
    std::fill_n(terms.begin() + 1024, 512, -0.0);
    std::fill_n(terms.begin() + 2048, 512, std::nextafter(2.0, 0.0));
    ExactSum sum;
    sum.add(terms);
    for (const double term : terms) sum.add(-term);
    EXPECT_EQ(sum.value(), 0) << spread;
  }
}

TEST(ExactSum, DoesNotDependOnTheRanks) {
  const auto terms = random_terms(10'000, 100, 3);
  ExactSum mine;
  for (std::size_t at = rank(); at < terms.size(); at += ranks()) mine.add(terms[at]);
  EXPECT_EQ(mine.total(MPI_COMM_WORLD), sum_of(terms));
}

}  // namespace
}  // namespace belay::test
