// These formats are no longer written, so their layouts are given in bytes, and nothing here may change.

#include "core/error.h"
#include "core/finite.h"
#include "core/text.h"
#include "io/file/checksum.h"
#include "io/file/table.h"
#include "io/job/file_store.h"

namespace twinvox {
namespace {

/// A vector was stored as its length, and then its elements.
Record::Array vector_in(RecordReader& reader, int64_t element_bytes) {
  return reader.array(element_bytes, reader.value<int64_t>());
}

void append_to(std::vector<std::byte>& bytes, const Record::Array& array) {
  bytes.resize(bytes.size() + array.bytes);
  array.read(0, std::span(bytes).last(array.bytes));
}

template <typename Plain>
Record::Array array_of(const std::vector<Plain>& values, int64_t element_bytes = sizeof(Plain)) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
  return Record::Array::holding({bytes.begin(), bytes.end()}, element_bytes);
}

Record earlier_estimate(const Path& path) {
  const auto signature = [](int version) { return fmt::format("twinvox eddy estimate, version {}\n", version); };
  const std::string start = File::open_to_read(path).read_start(std::ssize(signature(1)));
  const int version = start == signature(1) ? 1 : start == signature(2) ? 2 : 3;
  RecordReader reader(path, signature(version));
  Record record;
  auto& arrays = record.arrays;
  arrays["parameters"] = vector_in(reader, 256);
  arrays["hyperparameters"] = reader.array(8, 4);
  arrays["hyperparameters_are_fitted"] = reader.array(1, 1);
  reader.array(1, 7);  // Padding.
  arrays["shell_variances"] = vector_in(reader, 48);
  arrays["slice_scores"] = vector_in(reader, 16);
  arrays["shell_offsets"] = vector_in(reader, 224);
  std::vector<std::byte> slices, samples;
  for (auto left = reader.value<int64_t>(); left > 0; --left) {
    append_to(slices, reader.array(16, 1));
    append_to(samples, vector_in(reader, 4));
  }
  arrays["replaced_slices"] = array_of(slices, 16);
  arrays["replaced_samples"] = array_of(samples, 4);
  if (version == 1) return record;
  arrays["excitation_offsets"] = vector_in(reader, 48);
  arrays["field_changes"] = vector_in(reader, 4);
  arrays["field_change_coefficients"] = vector_in(reader, 4);
  if (version == 2) return record;
  arrays["step_share"] = reader.array(8, 1);
  arrays["step_persistence"] = reader.array(8, 1);
  arrays["last_step"] = vector_in(reader, 4);
  return record;
}

Record earlier_field(const Path& path) {
  RecordReader reader(path, "twinvox topup estimate, version 1\n");
  return {{{"knots", reader.array(12, 3)},
           {"coefficients", vector_in(reader, 4)},
           {"poses", vector_in(reader, 96)},
           {"smoothness", reader.array(8, 1)}}};
}

/// Text: the three rows of the transform, and then the information, the overlap, and 1 if it had converged.
Record earlier_fit(const Path& path) {
  std::vector<double> n;
  for (const std::vector<double>& row : read_table(path).rows) n.insert(n.end(), row.begin(), row.end());
  if (n.size() != 15) throw InputError("{} is damaged", path.string());
  return {
      {{"transform", array_of<double>({n[0], n[1], n[2], n[4], n[5], n[6], n[8], n[9], n[10], n[3], n[7], n[11]}, 96)},
       {"information", array_of<double>({n[12]})},
       {"overlap", array_of<double>({n[13]})},
       {"has_converged", array_of<char>({n[14] != 0})}}};
}

/// Floats: the count of iterations, and then the vectors. Only version 2 has a checksum.
Record earlier_iterations(const Path& path) {
  const bool is_sealed = exists(Path(path) += "-v2");
  RecordReader reader(Path(path) += is_sealed ? "-v2" : "-v1", "", is_sealed);
  const auto count = reader.value<float>();
  const Record::Array vectors = reader.array(4, reader.bytes_left() / 4);
  bool is_sound = count >= 1 && count < 1e9 && count == std::floor(count);
  std::vector<float> values;
  for (const Range part : split({0, is_sealed ? 0 : vectors.bytes / 4}, mebibyte)) {
    values.resize(part.size());
    vectors.read(4 * part.begin, std::as_writable_bytes(std::span(values)));
    is_sound = is_sound && all_finite(values);
  }
  if (!is_sound) throw InputError("{} is damaged", path.string());
  return {{{"iterations", array_of<int64_t>({static_cast<int64_t>(count)})}, {"vectors", vectors}}};
}

}  // namespace

Record read_earlier_record(const Path& path) {
  const std::string name = path.filename();
  if (name.starts_with("estimate-")) return earlier_estimate(path);
  if (name.starts_with("field-")) return earlier_field(path);
  if (name.starts_with("fit-")) return earlier_fit(path);
  if (name == "iterations") return earlier_iterations(path);
  throw InputError("{} is missing", path.string());
}

void remove_earlier_state(const Path& path) {
  for (const char* version : {"-v1", "-v2"}) std::filesystem::remove(Path(path) += version);
}

std::uint32_t checksum_of_earlier_fits(const Workspace& workspace, Range units, std::uint32_t so_far) {
  for (int64_t unit = units.begin; unit < units.end; ++unit) {
    const Path fit = workspace.scratch(fmt::format("fit-{}", unit));
    if (!exists(fit)) break;
    so_far = checksum_of(fit, so_far);
  }
  return so_far;
}

}  // namespace twinvox
