#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "core/grid.h"
#include "maths/backprojection.h"
#include "maths/ellipsoid.h"
#include "maths/fft.h"
#include "maths/joseph.h"
#include "maths/view_filter.h"

namespace twinvox {

/// One use of the projector, from a volume to a stack of views, or of its transpose, which adds to the volume.
struct Projection {
  /// What a GPU holds besides the vectors, at most: for each view, and for each square patch of a batch.
  static constexpr int64_t table_view_bytes = 512, table_patch_bytes = 8, table_patch_side = 32;

  bool transposed = false;
  VoxelFrame frame;
  std::span<const ViewRays> views;
  Size3 stack{};
  std::span<const float> input{};
  std::span<float> output{};

  int64_t voxels() const { return frame.size[0] * frame.size[1] * frame.size[2]; }
  /// The geometry of some of the views, without input or output.
  Projection of_views(Range some) const {
    return {transposed, frame, views.subspan(some.begin, some.size()), {stack[0], stack[1], some.size()}};
  }
  int64_t patch_bytes_per_view() const {
    return table_patch_bytes * divide_up(stack[0], table_patch_side) * divide_up(stack[1], table_patch_side);
  }
};

/// A scan's projector and its transpose, on Buffers. `pixels` holds the views that a call names, and no others.
class ResidentProjector {
 public:
  virtual ~ResidentProjector() = default;

  virtual void project(Range views, const float* voxels, float* pixels) = 0;
  /// Overwrites the voxels, and may change the pixels.
  virtual void backproject(Range views, float* pixels, float* voxels) = 0;
};

/// One on a GPU, whose transpose can also add up batches of views.
class DeviceProjector : public ResidentProjector {
 public:
  virtual void add_transpose(Range views, const float* pixels, float* voxels) = 0;
};

/// A projection whose vectors lie scattered on the host, so that they pass through two functions in order, a piece at
/// a time. Each gets the place of the piece's first float.
struct StreamedProjection {
  /// With more views in a batch, too little of the copying overlaps the work.
  static constexpr int64_t most_batch_views = 128;

  Projection scan;           ///< Its input and output are not used.
  int64_t batch_views = 1;   ///< A GPU holds the volume and two such batches.
  int64_t piece_floats = 1;  ///< The host holds two such pieces.
  std::function<void(int64_t first, std::span<float> input)> read{};
  std::function<void(int64_t first, std::span<const float> output)> write{};
};

/// The filter of every view of a scan.
struct ViewFilter {
  RowLayout row;
  std::vector<float> taper;
  /// Smoothing across rows, from its centre outwards; rows beyond the detector count as zero.
  std::vector<float> vertical_taps{1};
  /// The ramp is a circular convolution of the row's differences, input[n] − input[n − 1], with this spectrum; the
  /// first `filtered_columns` results are kept. Transforming the row itself would lose digits to its large mean.
  std::vector<Complex<float>> spectrum;
  std::vector<Twiddles<float>> twiddles;
  int filtered_columns = 0;

  int length() const { return static_cast<int>(spectrum.size()); }
  int vertical_reach() const { return static_cast<int>(vertical_taps.size()) - 1; }
};

/// A part of the volume, indexed so that y runs along the rotation axis whatever its order in memory.
struct Slab {
  Size3 size{};
  Size3 stride{};
  int64_t first_voxel = 0;  ///< Where index (0, 0, 0) lies; a stride may be negative.
  Range measured_rows;      ///< The detector rows that are loaded.
  Range filtered_rows;      ///< Those that the voxels project to.

  int64_t voxels() const { return size[0] * size[1] * size[2]; }
};

struct ViewTerms {
  CosineWeight cosine;
  PixelMap pixel;  ///< From a slab's index to the filtered image, whose row 0 is the first filtered row.
};

struct Gridding;
struct ViewCorrection;

/// The most that a pipeline is asked to hold.
struct FdkCapacity {
  static constexpr int max_batch_views = 128;
  /// On the CPU a line of voxels along the axis costs about as much as this many slices, however short it is.
  static constexpr int64_t few_slices = 16;

  int64_t slab_voxels = 0;
  int slab_buffers = 1;  ///< With two, one slab is read out while the next is computed.
  int batch_views = 1;
  int measured_rows = 0;
  int filtered_rows = 0;
  int threads = 1;  ///< How many call load_view, or read_slab, at once.
  /// Whether the whole output is that thin. It picks a kernel, which must not depend on how a run is cut into slabs.
  bool has_few_slices = false;
  /// Selects the Fourier method (backend/gridding.h), and must outlive the pipeline. That keeps all filtered views of
  /// a slab, which must come in order, and backprojects them once the last is there.
  const Gridding* gridding = nullptr;
  /// For a backend that corrects_views(); it must outlive the pipeline. Views must then come in order, and `pixels` is
  /// room for the bytes of the stored rows behind the measured ones.
  const ViewCorrection* correction = nullptr;
  int stored_rows = 0;
};

struct FdkSeconds {
  double filter = 0;
  double backproject = 0;
};

/// A GPU's pipeline, for views and volumes that the library's caller keeps on that card.
class ResidentFdk {
 public:
  virtual ~ResidentFdk() = default;

  /// Fills the first slots of the batch, for a capacity with a correction. `weights` has a row for each view. The
  /// stored rows that the first needs start at `rows`, and those of the next `view_floats` later.
  virtual void load_views(std::span<const ViewTerms> terms, std::span<const float> weights, const float* rows,
                          int64_t view_floats) = 0;
  /// Copies a complete slab to `runs` runs of voxels that start `pitch` apart, and waits for that.
  virtual void copy_slab(int buffer, int64_t runs, int64_t run_voxels, int64_t pitch, float* voxels) = 0;
};

/// Weights, filters and backprojects batches of views into one slab after another.
class FdkPipeline {
 public:
  /// Gets room for the view's redundancy weights, one per column, and for its measured rows.
  using FillView = std::function<void(std::span<float> column_weights, std::span<float> pixels)>;
  static constexpr int64_t max_read_voxels = int64_t{1} << 19;

  virtual ~FdkPipeline() = default;

  /// Starts from zeros in one of the slab buffers.
  virtual void begin_slab(const Slab& slab, int buffer) = 0;
  /// Puts a view into a slot of the batch. Threads may load different slots at once.
  virtual void load_view(int slot, const ViewTerms& terms, const FillView& fill) = 0;
  /// Adds the first `views` slots to the slab. It may return before the work is done.
  virtual void add_batch(int views) = 0;
  virtual void end_slab() = 0;

  /// Waits until an ended slab is complete. This and read_slab may run beside the work on another buffer.
  virtual void wait_for_slab(int buffer) = 0;
  /// Passes up to max_read_voxels of a complete slab to `use`. Threads may read at once.
  virtual void read_slab(int buffer, Range voxels, const std::function<void(std::span<const float>)>& use) = 0;

  /// The time spent so far. Waits for work in progress.
  virtual FdkSeconds seconds() = 0;

  /// Null on the CPU.
  virtual ResidentFdk* resident() { return nullptr; }
};

class CtOperations {
 public:
  virtual ~CtOperations() = default;

  /// Whether its pipeline can take views as they are stored (backend/view_correction.h).
  virtual bool corrects_views() const { return false; }
  /// What start_fdk would allocate.
  virtual Memory fdk_memory(const ViewFilter& filter, const FdkCapacity& capacity) const = 0;
  /// The filter must outlive the pipeline.
  virtual std::unique_ptr<FdkPipeline> start_fdk(const ViewFilter& filter, const FdkCapacity& capacity) = 0;

  /// Multiplies each column of a stack of views by its weight; `weights` has one row for each view.
  virtual void weight_columns(const Size3& size, std::span<const float> weights, std::span<float> pixels) = 0;

  /// Applies the projector or its transpose.
  virtual void apply(const Projection& projection) = 0;
  /// The same for vectors that stay on the device. Null on the CPU, where apply() copies nothing.
  virtual std::unique_ptr<DeviceProjector> open_projector(const Projection& /*scan*/) { return nullptr; }
  /// The same for the footprint pair. Null if the backend leaves that scan to the pair's steps.
  virtual std::unique_ptr<DeviceProjector> open_footprints(const Projection& /*scan*/) { return nullptr; }
  /// Passes a projection through a projector of this backend, which works on one batch while the next is copied.
  /// False, with nothing done, if the backend has no memory of its own.
  virtual bool stream(const StreamedProjection& /*task*/, DeviceProjector& /*projector*/) { return false; }
  /// Like apply(), for the footprint pair. False, with nothing done, if the backend leaves that to the pair's steps.
  virtual bool apply_footprints(const Projection& /*projection*/) { return false; }

  /// Exact line integrals for a stack of size[2] views.
  virtual void project_ellipsoids(std::span<const Ellipsoid> shapes, std::span<const ViewRays> views, const Size3& size,
                                  std::span<float> pixels) = 0;
  /// The density at the centre of each voxel of some slices of a grid.
  virtual void draw_ellipsoids(std::span<const Ellipsoid> shapes, const Grid& grid, Range slices,
                               std::span<float> voxels) = 0;
};

}  // namespace twinvox
