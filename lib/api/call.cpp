#include "api/call.h"

#include "api/checkpoints.h"
#include "api/samples.h"
#include "core/parallel.h"
#include "ct/probes.h"
#include "io/file/checksum.h"

namespace twinvox::v1 {
namespace {

uint32_t checksum_of_samples(const Source& source) {
  const Size3& size = source.grid().size;
  std::vector<uint32_t> of_planes(size[2] * source.volumes());
  parallel_for(std::ssize(of_planes), [&](int64_t plane) {
    std::vector<float> samples(size[0] * size[1]);
    source.read(plane, {0, size[1]}, samples);
    of_planes[plane] = checksum_of(std::as_bytes(std::span(samples)));
  });
  return checksum_of(std::as_bytes(std::span(of_planes)));
}

}  // namespace

// Later parts refer to earlier ones.
Call::~Call() {
  while (!parts_.empty()) parts_.pop_back();
}

cli::Arguments Call::parse(std::vector<cli::Option> rows, const Hidden::ValuesOf<Options>& options, bool applies) {
  cli::Arguments arguments(std::move(rows), options.texts);
  for (const auto& [name, image] : options.images) {
    if (std::ranges::find(arguments.options(), name, &cli::Option::name)->binding.role == cli::FileRole::none)
      refuse("--{} takes no image; give a number or a word", name);
    images_.emplace(name, image);
  }
  if (applies) arguments.apply();
  for (const std::string& warning : arguments.warnings()) findings.warnings.push_back(warning);
  for (const auto& [name, text] : arguments.settings()) depends_on(fmt::format("--{}={}", name, text));
  return arguments;
}

const ImageSource* Call::image(const Path& option) {
  if (option.empty()) return nullptr;
  if (!images_.contains(option))
    refuse("'{}' is the name of a file, where the library takes an image; read it first", option.string());
  return &source(images_.at(option), "--" + option.string());
}

SharedCard* Call::card_of(std::optional<int> device, std::span<const float> samples, const std::string& name) {
  if (!device) return nullptr;
  const std::vector<int>& chosen = options_.backend.devices;
  if (const int wanted = card_ ? card_->index() : chosen.empty() ? *device : chosen.front(); wanted != *device)
    refuse("{} lies on cuda:{}, and the call uses cuda:{}; keep its arrays on that card", name, *device, wanted);
  if (!card_) {
    card_ = SharedCard::open(*device, log_);
    const std::scoped_lock lock(card_->mutex());
    card_->memory().work_after(options_.stream);
    if (!only_queues) card_->memory().wait();
  }
  if (!samples.empty()) card_->check_holds(samples, name);
  return card_.get();
}

const ImageSource& Call::source(const Image& image, const std::string& name, bool as_labels) {
  Hidden::ValuesOf<Image> values = Hidden::values_of(image);
  if (values.volumes == 0) refuse("{} is no image; give it a grid and samples", name);
  if (values.name.empty()) values.name = name;
  if (as_labels && (values.read || values.type <= SampleType::float64))
    refuse("labels come from an array of integers on the host, which {} is not; give an output of floats", values.name);
  SharedCard* card =
      card_of(values.device, {values.floats(), values.device ? values.samples() : size_t{0}}, values.name);
  depends_on(values.grid);
  return *sources_.emplace_back(&keep<ImageSource>(std::move(values), as_labels, card));
}

OutputSink& Call::sink(const Output& output, bool takes_labels) {
  const auto& values = Hidden::values_of(output);
  if (!values.is_wanted()) refuse("the output is empty; give it room for the result");
  if (values.holds_labels && !takes_labels) refuse("only nearest neighbours give labels; give an output of floats");
  depends_on(values.holds_labels ? "labels" : "floats");
  return *(sink_ = &keep<OutputSink>(values, card_of(values.device, values.samples, "the output")));
}

void Call::depends_on(std::span<const std::byte> bytes) {
  if (!options_.checkpoints.empty()) depends_on(fmt::format("{:08x}", checksum_of(bytes)));
}

void Call::depends_on(const twinvox::Grid& grid) {
  const Grid shown = public_grid(grid);
  depends_on(to_text(grid.size));
  for (const std::span<const double> numbers :
       {std::span<const double>(shown.spacing), {shown.origin}, {shown.direction}})
    depends_on(numbers);
}

std::string Call::identity() const {
  std::string text = identity_;
  for (const ImageSource* source : sources_)
    text += fmt::format("{} of type {}: {:08x}\n", source->volumes(), static_cast<int>(source->image().type),
                        checksum_of_samples(*source));
  return text;
}

RunSettings Call::settings_for(int threads) const {
  RunSettings settings = options_;
  settings.threads = threads;
  settings.resume = !options_.checkpoints.empty();
  settings.gpu_fault = fault_of_fork();
  if (computes_on_host) settings.backend.kind = BackendChoice::Kind::cpu;
  if (card_ && settings.backend.kind != BackendChoice::Kind::cpu)
    settings.backend = {BackendChoice::Kind::cuda, {card_->index()}};
  return settings;
}

void Call::run(Operation& operation, int threads) {
  const RunSettings settings = settings_for(threads);
  std::optional<InProcessGpus> gpus;
  if (settings.backend.kind != BackendChoice::Kind::cpu && !settings.gpu_fault && !operation.outline().needs_cpu)
    gpus.emplace(settings, ct::known_answer(), idle_sessions(), log_);
  for (const ImageSource* source : sources_)
    if (sink_ != nullptr) check_apart(memory_of(source->image()), std::as_bytes(sink_->output().samples));
  announce(operation.outline(), findings, settings, log_);
  for (const std::function<void()>& step : on_start) step();

  MemoryStore memory;
  std::optional<Checkpoints> checkpoints;
  if (settings.resume) checkpoints.emplace(options_.checkpoints, name_, identity(), sink_);
  const size_t first_warning = log_.record().findings.warnings.size();
  log_.begin(operation.outline().units, checkpoints ? checkpoints->load(operation, log_) : RangeSet(),
             [&](const RangeSet& finished) {
               if (checkpoints)
                 checkpoints->save(finished, std::span(log_.record().findings.warnings).subspan(first_warning));
             });
  twinvox::run(operation, checkpoints ? checkpoints->store() : memory, settings, gpus ? &*gpus : nullptr, log_);
  if (sink_ != nullptr) sink_->finish();
  if (on_finish) on_finish();
  log_.record().findings.details = findings.details;
  if (checkpoints) checkpoints->remove();
}

}  // namespace twinvox::v1
