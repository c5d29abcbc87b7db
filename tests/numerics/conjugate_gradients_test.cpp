#include "numerics/conjugate_gradients.h"

#include <gtest/gtest.h>

#include <array>

namespace twinvox::test {
namespace {

/// A tridiagonal system whose solution is 1, 2, 3, 4.
struct SmallSystem {
  using Stepper = ConjugateGradients<SpanAlgebra<double>>;
  static constexpr std::array<double, 4> diagonal{2, 30, 4, 500};

  static void multiply(std::span<double> in, std::span<double> out) {
    for (size_t at = 0; at < 4; ++at)
      out[at] = diagonal[at] * in[at] - (at > 0 ? in[at - 1] : 0) - (at < 3 ? in[at + 1] : 0);
  }
  static void divide(std::span<double> in, std::span<double> out) {
    for (size_t at = 0; at < 4; ++at) out[at] = in[at] / diagonal[at];
  }
  Stepper stepper(const Stepper::Operator& precondition) {
    return {{}, {solution, residual, direction, scratch}, multiply, precondition};
  }

  std::array<double, 4> solution{}, residual{0, -56, -6, -1997}, direction{}, scratch{};
};

TEST(ConjugateGradients, SolveInAsManyStepsAsThereAreUnknowns) {
  for (const SmallSystem::Stepper::Operator& precondition : {SmallSystem::Stepper::Operator(), {SmallSystem::divide}}) {
    SmallSystem system;
    system.stepper(precondition).solve(4, 0);
    for (size_t at = 0; at < 4; ++at) EXPECT_NEAR(system.solution[at], at + 1.0, 1e-7);
  }
}

TEST(ConjugateGradients, ContinueFromTheirVectorsToTheSameBits) {
  SmallSystem whole, resumed;
  whole.stepper(SmallSystem::divide).solve(3, 0);
  resumed.stepper(SmallSystem::divide).solve(2, 0);
  EXPECT_NE(resumed.solution, whole.solution);
  resumed.scratch = {};
  EXPECT_TRUE(resumed.stepper(SmallSystem::divide).step());
  EXPECT_EQ(resumed.solution, whole.solution);
}

TEST(ConjugateGradients, StayPutWithoutADirectionOrWithASmallResidual) {
  SmallSystem system;
  SmallSystem::Stepper stepper = system.stepper({});
  EXPECT_FALSE(stepper.step());
  stepper.solve(4, stepper.squared_residual());
  EXPECT_EQ(system.solution, (std::array<double, 4>{}));
}

}  // namespace
}  // namespace twinvox::test
