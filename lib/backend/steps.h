#pragma once

#include <variant>

#include "maths/edge_steps.h"
#include "maths/epi_regrid.h"
#include "maths/field_mismatch.h"
#include "maths/footprint_steps.h"
#include "maths/helix_step.h"
#include "maths/patch_shrinkage.h"
#include "maths/roughness.h"
#include "maths/self_similarity.h"
#include "maths/solver_steps.h"
#include "maths/subvoxel_shifts.h"
#include "maths/tensor_step.h"
#include "maths/vector_steps.h"
#include "maths/warp_steps.h"

namespace twinvox {

/// Every step that Loops can run. Each backend compiles its loops from this table, so a new step needs only a row.
///
/// A step is a struct in lib/maths that holds numbers, and pointers into Buffers. It is called once for each element,
/// in any order, and no call may read what another writes. It has one of these, marked TWINVOX_HOST_DEVICE and const:
///
///     void operator()(std::int64_t at)                      for_each(count, step)
///     double operator()(std::int64_t at)                    sum(count, step)
///     void operator()(Int3 voxel, int offset)               for_each(size, step), on fewer than 2³¹ voxels
///     void operator()(Int3 voxel, int offset, float* sum)   sum(size, step); it adds to Step::sums sums
///     void operator()(std::int64_t at, Team, float* own)    in_teams(count, step); see maths/team.h
///
/// The third form may state a `cost`, in calls of a light step, so that the CPU shares even a few calls among threads.
/// The last is a template, and has its `scratch` and its number of `gpu_threads`.
// clang-format off
using AnyStep = std::variant<
    // Vectors
    Fill, Copy, Combine<float>, Combine<double>, AddScaled, Multiply, SubtractRows, Product, Magnitude, GatherStrided,
    // Filtered backprojection
    BackprojectHelix<1>, BackprojectHelix<gpu_helix_run>, BackprojectHelix<cpu_helix_run>,
    // Iterative CT
    SpreadableMisfit, RelaxVoxel, RelaxWithMomentum, WeighMisfit, AddQuadraticPenalties,
    FindDiffusivity, CompleteGradient, GradientGain, UpdateDirection, PenaltyCurvature, MisfitCurvature,
    StepFlows, ApplyFlows, FindEdgeCurvature, FindVoxelChange, ChangeVoxel, AverageGradients, SumWeightedMisfit,
    // The footprint projector
    SumBeam, LoadBeam, GatherBeams,
    // The susceptibility field
    LocatePoint, CorrectPoint, ComparePoint, LinearisePoint<2>, LinearisePoint<4>, WeighPoint<2>, WeighPoint<4>,
    CouplePoint, PoseProducts, LaplacianOfKnots, AddRoughness,
    // Before and after the correction of a diffusion series
    EnterPlanes, ShrinkPatch, LeavePlanes, UnringSlice, CorrectOntoGrid, FitTensor,
    // Deformable registration
    registration::PlaceLevel, registration::WeighOverlap, registration::WarpMoving, registration::CorrelateWindow,
    registration::CorrelationGradient, registration::SumFolds, registration::AddFoldGradient,
    registration::SquareDifferences, registration::Describe, registration::CompareDescriptors,
    // Displacement fields
    registration::PlaceVoxels, registration::FollowAffine, registration::FollowField, registration::FollowFieldBack,
    registration::MeasureShifts, registration::SampleAtPositions>;
// clang-format on

template <typename Step>
concept ElementStep = requires(const Step step) { step(std::int64_t{}); };
template <typename Step>
concept SummedElementStep = requires(const Step step) { step(std::int64_t{}) + 0.0; };
template <typename Step>
concept SummedVoxelStep = requires { Step::sums; };
template <typename Step>
concept TeamStep = requires { Step::gpu_threads; };

}  // namespace twinvox
