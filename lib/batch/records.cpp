#include "batch/records.h"

#include "io/file/json.h"

// A field that a record lacks keeps its default. nlohmann-json has such a macro only from 3.11 on.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define TWINVOX_WRITE_FIELD(field) json[#field] = record.field;
#define TWINVOX_READ_FIELD(field) record.field = json.value(#field, record.field);
#define TWINVOX_FIELDS(Record, ...)                                   \
  inline void to_json(nlohmann::json& json, const Record& record) {   \
    NLOHMANN_JSON_PASTE(TWINVOX_WRITE_FIELD, __VA_ARGS__)             \
  }                                                                   \
  inline void from_json(const nlohmann::json& json, Record& record) { \
    NLOHMANN_JSON_PASTE(TWINVOX_READ_FIELD, __VA_ARGS__)              \
  }
// NOLINTEND(bugprone-macro-parentheses)

namespace twinvox {

// Slurm may run an order after the program has been updated, so kinds of fault go by name.
static void to_json(nlohmann::json& json, FaultKind kind) { json = name_of(kind); }
static void from_json(const nlohmann::json& json, FaultKind& kind) { kind = fault_kind_named(json); }

namespace {

template <typename Enum, size_t count>
Enum enum_named(const std::array<const char*, count>& names, const nlohmann::json& json) {
  return static_cast<Enum>((std::ranges::find(names, json.get<std::string>()) - names.begin()) % count);
}

constexpr std::array status_names{"pending", "done", "skipped", "failed", "blocked"};
constexpr std::array verdict_names{"", "agree", "disagree", "no_gpu"};

}  // namespace

namespace batch {

std::string name_of(Status status) { return status_names[static_cast<int>(status)]; }
std::string name_of(Verdict verdict) { return verdict_names[static_cast<int>(verdict)]; }

static void to_json(nlohmann::json& json, Status status) { json = name_of(status); }
static void to_json(nlohmann::json& json, Verdict verdict) { json = name_of(verdict); }
static void from_json(const nlohmann::json& json, Status& status) { status = enum_named<Status>(status_names, json); }
static void from_json(const nlohmann::json& json, Verdict& verdict) {
  verdict = enum_named<Verdict>(verdict_names, json);
}

TWINVOX_FIELDS(Outcome, status, exit_code, message, backend, device, seconds, fallbacks, warnings, figures, verdict,
               backend_difference, output, page)
TWINVOX_FIELDS(FileArgument, path, pattern, is_output)
TWINVOX_FIELDS(Examination, command, problem, file_arguments, inputs, outputs, computes, wants_gpu, most_slabs,
               own_threads, own_memory, likely_bytes, earlier)
TWINVOX_FIELDS(Receipt, format_version, request, inputs, outputs, outcome)
TWINVOX_FIELDS(Order, format_version, step, parent, name, needs, slab, slabs, verify, make_folders, may_be_preempted,
               backend.kind, backend.devices, backend.all_devices, gpu_fault.kind, gpu_fault.stage, gpu_fault.cause,
               gpu_fault.remedy, threads, memory, gpu_memory, gpu_timeout, warnings)
TWINVOX_FIELDS(Row, name, command, outcome)
TWINVOX_FIELDS(Submission, format_version, rows)

template <typename Record>
std::string encoded(const Record& record) {
  return json_text(nlohmann::json(record), -1);
}

template <typename Record>
std::optional<Record> decoded(const std::string& text) {
  try {
    const auto json = nlohmann::json::parse(text);
    if (json.value("format_version", 1) > 1) return std::nullopt;
    return json.get<Record>();
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

template std::string encoded(const Outcome&);
template std::string encoded(const Examination&);
template std::string encoded(const Receipt&);
template std::string encoded(const Order&);
template std::string encoded(const Submission&);
template std::optional<Outcome> decoded(const std::string&);
template std::optional<Examination> decoded(const std::string&);
template std::optional<Receipt> decoded(const std::string&);
template std::optional<Order> decoded(const std::string&);
template std::optional<Submission> decoded(const std::string&);

Outcome failed(const Failure& failure) { return {Status::failed, failure.code, failure.text}; }

Outcome blocked_by(const std::string& name) {
  return {Status::blocked, ExitCode::bad_input,
          fmt::format("it needs the output of '{}', which has not made it", name)};
}

std::string digest_of(std::string_view text) {
  std::uint64_t fnv1a = 0xcbf29ce484222325;
  for (const unsigned char letter : text) fnv1a = (fnv1a ^ letter) * 0x100000001b3;
  return fmt::format("{:016x}", fnv1a);
}

namespace {

/// The name itself if that is safe in any shell and folder; otherwise its safe letters and a digest.
std::string file_stem(const std::string& name) {
  std::string stem = name.substr(0, 100);
  std::ranges::replace_if(
      stem, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-' && letter != '.'; }, '_');
  if (stem.starts_with('.') || stem.starts_with('-')) stem.front() = '_';
  return stem == name ? stem : stem + "-" + digest_of(name);
}

}  // namespace

void Folder::create() const {
  for (const char* part : {"logs", "outcomes", "receipts"}) {
    std::error_code error;
    std::filesystem::create_directories(path / part, error);
    if (error) throw InputError("cannot create {}: {}. Name another with --logs", path.string(), error.message());
  }
}

Path Folder::log(const std::string& name) const { return path / "logs" / (file_stem(name) + ".log"); }
Path Folder::outcome(const std::string& name) const { return path / "outcomes" / (file_stem(name) + ".json"); }
Path Folder::receipt(const Path& output) const { return path / "receipts" / (digest_of(output.string()) + ".json"); }

}  // namespace batch
}  // namespace twinvox
