#include <sys/mman.h>
#include <unistd.h>

#include "core/error.h"
#include "io/file/module.h"
#include "io/image/formats.h"
#include "io/image/headers.h"
#include "io/modules/hdf5_module.h"

// A volume in HDF5, as docs/output.md describes it.

namespace twinvox {
namespace {

constexpr const char *volume_dataset = "/volume", *volume_version = "twinvox_volume_version";

Hdf5Outline outline_of(const Grid& grid, const Storage& storage, const Meaning& meaning) {
  using enum Hdf5Dataset::Kind;
  const std::string type = name_of(storage.type);
  Hdf5Outline outline{volume_dataset,
                      {grid.size[2], grid.size[1], grid.size[0]},
                      type.starts_with("float") ? real
                      : type.starts_with("int") ? signed_integer
                                                : unsigned_integer,
                      bytes_of(storage.type)};
  const auto& [x, y, z] = grid.spacing;
  outline.numbers = {{volume_version, {1}},
                     {"spacing", {x, y, z}},
                     {"origin", {grid.origin.x, grid.origin.y, grid.origin.z}},
                     {"element_size_um", {1000 * z, 1000 * y, 1000 * x}}};  // For Fiji's plug-in.
  for (int at = 0; at < 9; ++at) outline.numbers["direction"].push_back(grid.direction.rows[at / 3][at % 3]);
  if (const std::optional<Rescale>& rescale = meaning.rescale)
    outline.numbers.insert({{"scale_factor", {rescale->slope}}, {"add_offset", {rescale->intercept}}});
  if (!meaning.unit.empty()) outline.texts["units"] = meaning.unit;
  return outline;
}

StoredImage read_volume_header(const Path& path) {
  using enum Hdf5Dataset::Kind;
  const Hdf5Module& module = load_module<Hdf5Module>("hdf5");
  const Hdf5Place place{path.string(), volume_dataset};
  const std::optional<Hdf5Dataset> set = module.make_reader()->dataset(place);
  if (!set || set->shape.size() != 3 || set->kind > real) throw std::runtime_error("it has no volume of numbers");
  const auto numbers = [&](const char* name, size_t count, std::vector<double> otherwise = {}) {
    std::vector<double> values = module.read_numbers(place, name);
    if (values.empty()) values = std::move(otherwise);
    if (values.size() != count) throw std::runtime_error(fmt::format("its attribute '{}' is missing or wrong", name));
    return values;
  };
  if (numbers(volume_version, 1).front() != 1)
    throw InputError("{} was written by a newer twinvox; read it with that one", path.string());
  if (set->layout != Hdf5Dataset::Layout::contiguous || set->offset < 0)
    throw InputError("{} has been repacked; undo that with 'h5repack -f NONE -l CONTI'", path.string());

  StoredImage image{.byte_swapped = set->is_big_endian, .offsets = {set->offset}};
  const std::string type = fmt::format("{}{}",
                                       set->kind == real             ? "float"
                                       : set->kind == signed_integer ? "int"
                                                                     : "uint",
                                       8 * set->bytes);
  for (image.type = PixelType::uint8; image.type < PixelType::float64 && name_of(image.type) != type;)
    image.type = static_cast<PixelType>(static_cast<int>(image.type) + 1);
  const std::vector<double> spacing = numbers("spacing", 3), origin = numbers("origin", 3),
                            axes = numbers("direction", 9);
  const auto vector = [](const double* first) { return Vec3{first[0], first[1], first[2]}; };
  image.grid = {{set->shape[2], set->shape[1], set->shape[0]},
                vector(spacing.data()),
                vector(origin.data()),
                {{vector(&axes[0]), vector(&axes[3]), vector(&axes[6])}}};
  image.rescales = {{numbers("scale_factor", 1, {1}).front(), numbers("add_offset", 1, {0}).front()}};
  return image;
}

}  // namespace

Wrapping hdf5_wrapping(const Grid& grid, const Storage& storage, const Meaning& meaning) {
  // The library writes to a file in memory, where the hole for the voxels costs nothing.
  const int descriptor = memfd_create("twinvox-hdf5", MFD_CLOEXEC);
  const std::unique_ptr<const int, void (*)(const int*)> closer(&descriptor, [](const int* open) { close(*open); });
  const std::string name = fmt::format("/proc/self/fd/{}", descriptor);
  const int64_t offset = load_module<Hdf5Module>("hdf5").write_outline(name, outline_of(grid, storage, meaning));
  const File file = File::open_to_read(name);
  const int64_t end = offset + bytes_of(storage.type) * grid.samples();
  Wrapping wrapping{file.read_start(offset), std::string(file.size() - end, '\0')};
  file.read(end, std::as_writable_bytes(std::span(wrapping.trailer)));
  return wrapping;
}

bool is_hdf5_volume(const Path& path) {
  const std::string start = File::open_to_read(path).read_start(8192);
  return start.starts_with("\x89HDF") && start.find(volume_version) != std::string::npos;
}

StoredImage inspect_hdf5_volume(const Path& path) {
  StoredImage image;
  try {
    constexpr int most_seconds = 10;
    read_guarded(path, [&] { image = read_volume_header(path); }, most_seconds);
  } catch (const InputError&) {
    throw;
  } catch (const std::runtime_error& error) {
    throw InputError("{} is damaged or truncated ({}); copy or write it again", path.string(), error.what());
  }
  return image;
}

}  // namespace twinvox
