#include "tests/plugins/faulty_backend.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>
#include <thread>

#include "backend/ct_operations.h"
#include "backend/dwi_operations.h"
#include "backend/loops.h"
#include "backend/registration_operations.h"
#include "core/error.h"
#include "core/text.h"

namespace twinvox::test {
namespace {

/// Counts calls, and provokes what is due.
struct Calls {
  void next() {
    const std::scoped_lock lock(mutex);
    ++begun;
    provoke(device, is_counting ? std::to_string(count++) : "check",
            [&](const std::string& what) { what == "wrong" ? void(is_wrong = true) : other(what); });
  }

  int device;
  std::function<void(const std::string&)> other;
  std::mutex mutex;
  int count = 0;
  bool is_counting = false;
  std::atomic<bool> is_wrong = false;
  std::atomic<std::uint64_t> begun = 0;
};

class FaultyPipeline final : public FdkPipeline {
 public:
  FaultyPipeline(std::unique_ptr<FdkPipeline> inner, Calls& calls) : inner_(std::move(inner)), calls_(calls) {}

  void begin_slab(const Slab& slab, int buffer) override { inner_->begin_slab(slab, buffer); }
  void load_view(int slot, const ViewTerms& terms, const FillView& fill) override {
    inner_->load_view(slot, terms, fill);
  }
  void add_batch(int views) override {
    calls_.next();
    inner_->add_batch(views);
  }
  void end_slab() override { inner_->end_slab(); }
  void wait_for_slab(int buffer) override { inner_->wait_for_slab(buffer); }
  void read_slab(int buffer, Range voxels, const std::function<void(std::span<const float>)>& use) override {
    calls_.next();
    inner_->read_slab(buffer, voxels, [&](std::span<const float> values) {
      std::vector<float> copy(values.begin(), values.end());
      for (float& value : copy) value *= calls_.is_wrong ? 1.01F : 1;
      use(copy);
    });
  }
  FdkSeconds seconds() override { return inner_->seconds(); }

 private:
  std::unique_ptr<FdkPipeline> inner_;
  Calls& calls_;
};

/// Counts each correction of the series as a call.
class FaultyEngine final : public SeriesEngine {
 public:
  FaultyEngine(std::unique_ptr<SeriesEngine> inner, Calls& calls) : inner_(std::move(inner)), calls_(calls) {}

  std::vector<std::uint8_t> correct(const Correction& correction, const ReplacedSlices& replaced_slices) override {
    calls_.next();
    Correction given = correction;
    given.warps.back().translation.x += calls_.is_wrong ? 0.5F : 0;
    if (calls_.is_wrong && !given.slice_warps.empty()) {
      for (EpiWarp& warp : std::span(given.slice_warps).last(given.slice_warps.size() / given.warps.size()))
        warp.translation.x += 0.5F;
    }
    return inner_->correct(given, replaced_slices);
  }
  GroupMeans group_means(std::span<const int> groups, std::span<const int64_t> voxels) override {
    return inner_->group_means(groups, voxels);
  }
  void mix(std::span<const float> weights) override { inner_->mix(weights); }
  std::vector<float> compare(int terms) override { return inner_->compare(terms); }
  ReplacedSlices render(std::span<const SliceId> slices) override { return inner_->render(slices); }
  void read(Range volumes, std::span<float> samples) override { inner_->read(volumes, samples); }
  bool streams() const override { return inner_->streams(); }

 private:
  std::unique_ptr<SeriesEngine> inner_;
  Calls& calls_;
};

/// Counts each evaluation of a field's cost as a call, and each download in any other stage.
class FaultyLoops final : public Loops {
 public:
  explicit FaultyLoops(Calls& calls) : calls_(calls) {}
  Loops& around(Loops& inner) {
    inner_ = &inner;
    has_evaluated_ = false;
    return *this;
  }

  void run(const Extent& extent, const AnyStep& step, std::span<double> totals) override {
    AnyStep given = step;
    if (auto* locate = std::get_if<LocatePoint>(&given)) {
      has_evaluated_ = true;
      if (locate->volume == 0) calls_.next();
      if (calls_.is_wrong && locate->volume + 1 == locate->out.volumes) locate->warp.mm_per_hz *= 1.5F;
    }
    if (auto* warp = std::get_if<registration::WarpMoving>(&given); warp != nullptr && calls_.is_wrong)
      warp->shifts.corner.x += 0.15F;
    inner_->run(extent, given, totals);
  }
  void download(const void* from, std::span<std::byte> to) override {
    if (!has_evaluated_) calls_.next();
    inner_->download(from, to);
  }
  std::vector<double> dots(const float* rows, int64_t row_count, const float* vector, int64_t length) override {
    return inner_->dots(rows, row_count, vector, length);
  }
  void map_axis(const float* in, Int3 size, int volumes, int axis, BandView band, bool adds, float* out) override {
    inner_->map_axis(in, size, volumes, axis, band, adds, out);
  }
  void prefilter(const float* in, Int3 size, const std::array<Taps, 3>& filters, int periodic_axis, float* scratch,
                 float* out) override {
    inner_->prefilter(in, size, filters, periodic_axis, scratch, out);
  }
  // Even a pretended card gets copies, so that a forgotten download shows without a GPU.
  bool is_on_host() const override { return false; }
  std::shared_ptr<void> allocate(int64_t bytes) override { return inner_->allocate(bytes); }
  void upload(std::span<const std::byte> from, void* to) override { inner_->upload(from, to); }

 private:
  Calls& calls_;
  Loops* inner_ = nullptr;
  bool has_evaluated_ = false;
};

/// Counts the opening of each matcher and resampler as a call.
class FaultyRegistration final : public RegistrationOperations {
 public:
  FaultyRegistration(RegistrationOperations& inner, Calls& calls) : inner_(inner), calls_(calls) {}

  std::unique_ptr<registration::Matcher> open_matcher(const registration::Matching& matching) override {
    calls_.next();
    registration::Matching given = matching;
    // The wrong basis looks a twentieth of a voxel aside.
    for (int k = 0; k < 4 && calls_.is_wrong; ++k)
      given.target.basis.terms[0][k] += 0.05F * given.target.basis.terms[1][k];
    return inner_.open_matcher(given);
  }
  std::unique_ptr<registration::Resampler> open_resampler(const registration::ResampleSource& source) override {
    calls_.next();
    registration::ResampleSource given = source;
    given.fill += calls_.is_wrong ? 1 : 0;
    return inner_.open_resampler(given);
  }

 private:
  RegistrationOperations& inner_;
  Calls& calls_;
};

class FaultyBackend final : public Backend, public CtOperations, public DwiOperations {
 public:
  FaultyBackend(std::unique_ptr<Backend> inner, int device, std::function<void(const std::string&)> other)
      : inner_(std::move(inner)), calls_{device, std::move(other)} {}

  bool is_gpu() const override { return true; }
  CtOperations& ct() override { return *this; }
  DwiOperations& dwi() override { return *this; }
  Loops& loops(const char* stage) override { return loops_.around(inner_->loops(stage)); }
  RegistrationOperations& registration() override { return registration_; }
  CallerMemory* caller_memory() override { return inner_->caller_memory(); }
  // A worker first asks this once the known-answer check is over.
  std::int64_t free_device_bytes() override {
    calls_.is_counting = true;
    if (inner_->is_gpu()) return inner_->free_device_bytes();
    return size_from("TWINVOX_TEST_FREE_MEMORY");
  }
  std::int64_t context_bytes() const override { return inner_->context_bytes(); }
  std::int64_t peak_device_bytes() const override {
    return inner_->is_gpu() ? inner_->peak_device_bytes() : largest_projection_;
  }
  std::uint64_t activity() const override { return inner_->is_gpu() ? inner_->activity() : calls_.begun.load(); }
  std::string stage() const override { return inner_->stage(); }

  bool corrects_views() const override { return inner_->ct().corrects_views(); }
  Memory fdk_memory(const ViewFilter& filter, const FdkCapacity& capacity) const override {
    const Memory memory = inner_->ct().fdk_memory(filter, capacity);
    return inner_->is_gpu() ? memory : Memory{0, memory.host};
  }
  std::unique_ptr<FdkPipeline> start_fdk(const ViewFilter& filter, const FdkCapacity& capacity) override {
    calls_.next();
    if (!inner_->is_gpu() && calls_.is_counting &&
        fdk_memory(filter, capacity).device > size_from("TWINVOX_TEST_REAL_MEMORY")) {
      throw BackendError({FaultKind::out_of_memory, "allocating memory", "injected", "None"});
    }
    return std::make_unique<FaultyPipeline>(inner_->ct().start_fdk(filter, capacity), calls_);
  }
  void weight_columns(const Size3& size, std::span<const float> weights, std::span<float> pixels) override {
    calls_.next();
    inner_->ct().weight_columns(size, weights, pixels);
  }
  std::unique_ptr<DeviceProjector> open_projector(const Projection& scan) override {
    return inner_->ct().open_projector(scan);
  }
  std::unique_ptr<DeviceProjector> open_footprints(const Projection& scan) override {
    return inner_->ct().open_footprints(scan);
  }
  bool stream(const StreamedProjection& task, DeviceProjector& projector) override {
    if (inner_->is_gpu()) calls_.next();
    return inner_->ct().stream(task, projector);
  }
  void apply(const Projection& projection) override {
    calls_.next();
    largest_projection_ =
        std::max(largest_projection_, 4 * (std::ssize(projection.input) + std::ssize(projection.output)));
    inner_->ct().apply(projection);
  }
  void project_ellipsoids(std::span<const Ellipsoid> shapes, std::span<const ViewRays> views, const Size3& size,
                          std::span<float> pixels) override {
    calls_.next();
    inner_->ct().project_ellipsoids(shapes, views, size, pixels);
  }
  void draw_ellipsoids(std::span<const Ellipsoid> shapes, const Grid& grid, Range slices,
                       std::span<float> voxels) override {
    calls_.next();
    inner_->ct().draw_ellipsoids(shapes, grid, slices, voxels);
  }
  std::unique_ptr<SeriesEngine> open(const SeriesView& series, int64_t device_bytes) override {
    return std::make_unique<FaultyEngine>(inner_->dwi().open(series, device_bytes), calls_);
  }

 private:
  static std::int64_t size_from(const char* variable) {
    const char* text = std::getenv(variable);
    return text == nullptr ? 8 * gibibyte : parse_bytes(text).value();
  }

  std::unique_ptr<Backend> inner_;
  Calls calls_;
  std::int64_t largest_projection_ = 0;  // In bytes: the peak of a pretended card.
  FaultyLoops loops_{calls_};
  FaultyRegistration registration_{inner_->registration(), calls_};
};

}  // namespace

void provoke(int device, const std::string& when, const std::function<void(const std::string&)>& other) {
  const char* listed = std::getenv("TWINVOX_TEST_FAULT");
  for (const std::string_view entry : words(listed == nullptr ? "" : listed)) {
    if (!entry.ends_with(fmt::format("@{}:{}", device, when))) continue;
    const std::string what(entry.substr(0, entry.find('@')));
    if (what == "abort") std::abort();
    if (what == "exit") _exit(0);
    if (what == "slow") {
      std::this_thread::sleep_for(std::chrono::milliseconds(300));
    } else if (what == "kill" || what == "stop") {
      raise(what == "kill" ? SIGKILL : SIGSTOP);
    } else if (fault_kind_named(what) == FaultKind::hang) {
      for (;;) pause();
    } else if (fault_kind_named(what) != FaultKind::other) {
      throw BackendError({fault_kind_named(what), "call " + when, "injected " + what, "None"});
    } else {
      other(what);
    }
  }
}

std::unique_ptr<Backend> make_faulty(std::unique_ptr<Backend> inner, int device,
                                     std::function<void(const std::string&)> other) {
  return std::make_unique<FaultyBackend>(std::move(inner), device, std::move(other));
}

}  // namespace twinvox::test
