#include "tests/plugins/faulty_backend.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>

#include "backend/ct_operations.h"
#include "backend/dwi_operations.h"
#include "backend/field_operations.h"
#include "backend/registration_operations.h"
#include "backend/solver.h"
#include "core/error.h"
#include "core/text.h"

namespace twinvox::test {
namespace {

/// Counts calls, and provokes what is due.
struct Calls {
  void next() {
    const std::scoped_lock lock(mutex);
    provoke(device, is_counting ? std::to_string(count++) : "check",
            [&](const std::string& what) { what == "wrong" ? void(is_wrong = true) : other(what); });
  }

  int device;
  std::function<void(const std::string&)> other;
  std::mutex mutex;
  int count = 0;
  bool is_counting = false;
  std::atomic<bool> is_wrong = false;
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

/// Counts each evaluation of the cost as a call.
class FaultyFieldEngine final : public FieldEngine {
 public:
  FaultyFieldEngine(std::unique_ptr<FieldEngine> inner, Calls& calls) : inner_(std::move(inner)), calls_(calls) {}

  FieldCost evaluate(std::span<const float> coefficients, std::span<const EpiWarp> warps) override {
    calls_.next();
    std::vector<EpiWarp> given(warps.begin(), warps.end());
    given.back().mm_per_hz *= calls_.is_wrong ? 1.5F : 1;
    return inner_->evaluate(coefficients, given);
  }
  FieldEquations linearise() override { return inner_->linearise(); }
  std::vector<float> solve(const FieldSystem& system) override { return inner_->solve(system); }

 private:
  std::unique_ptr<FieldEngine> inner_;
  Calls& calls_;
};

class FaultyFields final : public FieldOperations {
 public:
  FaultyFields(Backend& inner, Calls& calls) : inner_(inner), calls_(calls) {}

  std::unique_ptr<FieldEngine> open(const FieldProblem& problem, const Admit& admit) override {
    const auto as_a_gpu = [&](const Memory& needed) { admit(inner_.is_gpu() ? needed : Memory{0, needed.host}); };
    return std::make_unique<FaultyFieldEngine>(inner_.fields().open(problem, as_a_gpu), calls_);
  }

 private:
  Backend& inner_;
  Calls& calls_;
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
  FieldOperations& fields() override { return fields_; }
  RegistrationOperations& registration() override { return registration_; }
  // A worker first asks this once the known-answer check is over.
  std::int64_t free_device_bytes() override {
    calls_.is_counting = true;
    if (inner_->is_gpu()) return inner_->free_device_bytes();
    return size_from("TWINVOX_TEST_FREE_MEMORY");
  }
  std::int64_t context_bytes() const override { return inner_->context_bytes(); }
  std::int64_t peak_device_bytes() const override { return inner_->peak_device_bytes(); }
  std::uint64_t activity() const override { return inner_->activity(); }
  std::string stage() const override { return inner_->stage(); }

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
  std::unique_ptr<Solver> start_solver(const SolverProblem& problem, int64_t device_bytes) override {
    return inner_->ct().start_solver(problem, device_bytes);
  }
  void apply(const Projection& projection) override {
    calls_.next();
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
  FaultyFields fields_{*inner_, calls_};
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
    if (what == "kill" || what == "stop") {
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
