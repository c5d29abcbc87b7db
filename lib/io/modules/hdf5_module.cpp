#include "io/modules/hdf5_module.h"

#include <algorithm>
#include <array>
#include <list>

#include "io/modules/hdf5_handle.h"
#include "io/modules/hdf5_outline.h"

namespace twinvox {
namespace {

using Extents = std::array<hsize_t, H5S_MAX_RANK>;

constexpr size_t longest_text = 1 << 16, most_members = 100'000, most_mappings = 1'000'000;

Extents extents_of(const Shape& shape) {
  Extents extents{};
  std::ranges::copy(shape, extents.begin());
  return extents;
}

/// For a call that takes a buffer and its size, and returns the length of a name.
template <typename Call>
std::string name_from(const Call& call) {
  std::string name(checked(call(nullptr, 0)), '\0');
  checked(call(name.data(), name.size() + 1));
  return name;
}

void describe_type(hid_t type, Hdf5Dataset& found) {
  using enum Hdf5Dataset::Kind;
  const H5T_class_t family = H5Tget_class(type);
  found.bytes = static_cast<int>(std::min(H5Tget_size(type), longest_text));
  if (family == H5T_STRING) found.kind = text;
  if (family != H5T_INTEGER && family != H5T_FLOAT && family != H5T_ENUM) return;
  // The library converts whatever a damaged header describes, beyond its own buffers.
  if (found.bytes > 16 || H5Tget_offset(type) + H5Tget_precision(type) > 8 * static_cast<size_t>(found.bytes)) return;
  found.kind = other_number;
  const auto is_among = [&](std::initializer_list<hid_t> usual) {
    return std::ranges::any_of(usual, [&](hid_t one) { return H5Tequal(type, one) > 0; });
  };
  if (is_among({H5T_STD_U8LE, H5T_STD_U16LE, H5T_STD_U32LE, H5T_STD_U64LE, H5T_STD_U8BE, H5T_STD_U16BE, H5T_STD_U32BE,
                H5T_STD_U64BE}))
    found.kind = unsigned_integer;
  if (is_among({H5T_STD_I8LE, H5T_STD_I16LE, H5T_STD_I32LE, H5T_STD_I64LE, H5T_STD_I8BE, H5T_STD_I16BE, H5T_STD_I32BE,
                H5T_STD_I64BE}))
    found.kind = signed_integer;
  if (is_among({H5T_IEEE_F32LE, H5T_IEEE_F64LE, H5T_IEEE_F32BE, H5T_IEEE_F64BE})) found.kind = real;
  found.is_big_endian = found.kind != other_number && H5Tget_order(type) == H5T_ORDER_BE;
}

std::vector<Hdf5Blocks> selection_of(hid_t space) {
  if (H5Sget_select_type(space) == H5S_SEL_ALL) return {};
  if (H5Sis_regular_hyperslab(space) <= 0) throw std::runtime_error("a virtual data set has an irregular selection");
  Extents start{}, stride{}, count{}, block{};
  checked(H5Sget_regular_hyperslab(space, start.data(), stride.data(), count.data(), block.data()));
  std::vector<Hdf5Blocks> axes(checked(H5Sget_simple_extent_ndims(space)));
  for (size_t at = 0; at < axes.size(); ++at) {
    axes[at] = {static_cast<int64_t>(start[at]), static_cast<int64_t>(stride[at]), static_cast<int64_t>(count[at]),
                static_cast<int64_t>(block[at])};
  }
  return axes;
}

std::vector<Hdf5Mapping> mappings_of(hid_t creation) {
  size_t count = 0;
  checked(H5Pget_virtual_count(creation, &count));
  if (count > most_mappings) throw std::runtime_error("a virtual data set has over a million parts");
  std::vector<Hdf5Mapping> mappings(count);
  for (size_t at = 0; at < count; ++at) {
    mappings[at] = {{name_from([&](char* to, size_t size) { return H5Pget_virtual_filename(creation, at, to, size); }),
                     name_from([&](char* to, size_t size) { return H5Pget_virtual_dsetname(creation, at, to, size); })},
                    selection_of(Hdf5Handle(H5Pget_virtual_srcspace(creation, at))),
                    selection_of(Hdf5Handle(H5Pget_virtual_vspace(creation, at)))};
  }
  return mappings;
}

std::vector<Hdf5Filter> filters_of(hid_t creation) {
  std::vector<Hdf5Filter> filters(checked(H5Pget_nfilters(creation)));
  for (unsigned at = 0; at < filters.size(); ++at) {
    std::array<char, 64> name{};
    unsigned flags = 0;
    size_t values = 0;
    const int id = checked(H5Pget_filter2(creation, at, &flags, &values, nullptr, name.size(), name.data(), nullptr));
    filters[at] = {id, name.data(), H5Zfilter_avail(id) > 0};
  }
  return filters;
}

/// `read` takes the type in memory and a buffer.
template <typename Read>
std::string first_string(hid_t type, hid_t space, const Read& read) {
  const hssize_t count = H5Sget_simple_extent_npoints(space);
  const size_t size = H5Tget_size(type);
  if (H5Tget_class(type) != H5T_STRING || count < 1 || count > 64 || size > longest_text) return {};
  if (H5Tis_variable_str(type) <= 0) {
    std::string all(count * size, '\0');
    checked(read(type, all.data()));
    all.resize(std::min(size, all.find('\0')));
    return all;
  }
  std::vector<char*> strings(count);
  checked(read(type, static_cast<void*>(strings.data())));
  std::string first = strings.front() == nullptr ? "" : strings.front();
  for (char* string : strings) H5free_memory(string);
  return first;
}

class LibraryReader final : public Hdf5Reader {
 public:
  std::optional<Hdf5Place> link(const Hdf5Place& place) override {
    const hid_t root = open({place.file, "/"});
    const hid_t parent = open({place.file, place.name.substr(0, std::max<size_t>(1, place.name.rfind('/')))});
    if (H5Iget_type(parent) != H5I_GROUP || checked(H5Lexists(root, place.name.c_str(), H5P_DEFAULT)) == 0)
      return std::nullopt;
    H5L_info_t info{};
    checked(H5Lget_info(root, place.name.c_str(), &info, H5P_DEFAULT));
    if (info.type == H5L_TYPE_HARD) return Hdf5Place();
    std::vector<char> value(std::min(info.u.val_size, longest_text) + 1);
    checked(H5Lget_val(root, place.name.c_str(), value.data(), value.size() - 1, H5P_DEFAULT));
    if (info.type == H5L_TYPE_SOFT) return Hdf5Place{"", value.data()};
    const char *file = nullptr, *name = nullptr;
    checked(H5Lunpack_elink_val(value.data(), value.size() - 1, nullptr, &file, &name));
    return Hdf5Place{file, name};
  }

  std::vector<std::string> members(const Hdf5Place& place) override {
    const hid_t group = open(place);
    std::vector<std::string> names;
    const auto add = [](hid_t, const char* name, const H5L_info_t*, void* list) {
      auto& all = *static_cast<std::vector<std::string>*>(list);
      all.emplace_back(name);
      return herr_t{all.size() < most_members ? 0 : 1};
    };
    if (H5Iget_type(group) == H5I_GROUP) checked(H5Literate(group, H5_INDEX_NAME, H5_ITER_INC, nullptr, add, &names));
    return names;
  }

  std::optional<Hdf5Dataset> dataset(const Hdf5Place& place) override {
    using enum Hdf5Dataset::Layout;
    const hid_t set = open(place);
    if (H5Iget_type(set) != H5I_DATASET) return std::nullopt;
    const Hdf5Handle space(H5Dget_space(set)), creation(H5Dget_create_plist(set));
    Hdf5Dataset found;
    Extents sizes{};
    found.shape.assign(sizes.begin(), sizes.begin() + checked(H5Sget_simple_extent_ndims(space)));
    checked(H5Sget_simple_extent_dims(space, sizes.data(), nullptr));
    std::copy_n(sizes.begin(), found.shape.size(), found.shape.begin());
    if (H5Sget_simple_extent_type(space) == H5S_NULL) found.shape = {0};
    describe_type(Hdf5Handle(H5Dget_type(set)), found);
    const H5D_layout_t layout = H5Pget_layout(creation);
    if (layout == H5D_CONTIGUOUS) {
      found.layout = H5Pget_external_count(creation) > 0 ? raw_files : contiguous;
      if (H5Dget_storage_size(set) > 0) found.offset = static_cast<int64_t>(H5Dget_offset(set));
    } else if (layout == H5D_CHUNKED) {
      found.layout = chunked;
      const int rank = checked(H5Pget_chunk(creation, H5S_MAX_RANK, sizes.data()));
      found.chunk.assign(sizes.begin(), sizes.begin() + rank);
      hsize_t written = 0;
      checked(H5Dget_num_chunks(set, space, &written));
      found.written_chunks = static_cast<int64_t>(written);
      found.filters = filters_of(creation);
    } else if (layout == H5D_VIRTUAL) {
      found.layout = mapped;
      found.mappings = mappings_of(creation);
    }
    return found;
  }

  std::string text(const Hdf5Place& place, const std::string& attribute) override {
    const hid_t object = open(place);
    if (attribute.empty()) {
      if (H5Iget_type(object) != H5I_DATASET) return {};
      return first_string(Hdf5Handle(H5Dget_type(object)), Hdf5Handle(H5Dget_space(object)), [&](hid_t type, void* to) {
        return H5Dread(object, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, to);
      });
    }
    if (checked(H5Aexists(object, attribute.c_str())) == 0) return {};
    const Hdf5Handle found(H5Aopen(object, attribute.c_str(), H5P_DEFAULT));
    return first_string(Hdf5Handle(H5Aget_type(found)), Hdf5Handle(H5Aget_space(found)),
                        [&](hid_t type, void* to) { return H5Aread(found, type, to); });
  }

  void read(const Hdf5Place& place, const Shape& start, const Shape& count, As as, void* values) override {
    const hid_t set = open(place);
    const Hdf5Handle stored(H5Dget_type(set)), from(H5Dget_space(set));
    const Extents first = extents_of(start), sizes = extents_of(count);
    const Hdf5Handle to(H5Screate_simple(static_cast<int>(count.size()), sizes.data(), nullptr));
    if (!count.empty())
      checked(H5Sselect_hyperslab(from, H5S_SELECT_SET, first.data(), nullptr, sizes.data(), nullptr));
    const std::array<hid_t, 3> types{stored, H5T_NATIVE_FLOAT, H5T_NATIVE_DOUBLE};
    checked(H5Dread(set, types.at(static_cast<size_t>(as)), to, from, H5P_DEFAULT, values));
  }

  bool has_chunk(const Hdf5Place& place, const Shape& corner) override { return chunk_bytes(place, corner) > 0; }

  Hdf5Chunk read_chunk(const Hdf5Place& place, const Shape& corner, int64_t most_bytes) override {
    const hsize_t bytes = chunk_bytes(place, corner);
    if (bytes == 0 || std::cmp_greater(bytes, most_bytes)) throw std::runtime_error("a chunk has an impossible size");
    Hdf5Chunk chunk{std::vector<std::byte>(bytes)};
    checked(
        H5Dread_chunk(open(place), H5P_DEFAULT, extents_of(corner).data(), &chunk.skipped_filters, chunk.bytes.data()));
    return chunk;
  }

  int64_t chunk_offset(const Hdf5Place& place, const Shape& corner) override {
    const hid_t set = open(place);
    // Versions of the library differ on whether addresses count a user's block.
    hsize_t user_block = 0, bytes = 0;
    checked(H5Pget_userblock(Hdf5Handle(H5Fget_create_plist(Hdf5Handle(H5Iget_file_id(set)))), &user_block));
    if (user_block != 0) return -1;
    haddr_t address = HADDR_UNDEF;
    unsigned skipped = 0;
    checked(H5Dget_chunk_info_by_coord(set, extents_of(corner).data(), &skipped, &address, &bytes));
    return static_cast<int64_t>(address);
  }

 private:
  hsize_t chunk_bytes(const Hdf5Place& place, const Shape& corner) {
    hsize_t bytes = 0;
    return H5Dget_chunk_storage_size(open(place), extents_of(corner).data(), &bytes) < 0 ? 0 : bytes;
  }

  /// The result lasts for a few more calls.
  hid_t open(const Hdf5Place& place) {
    constexpr size_t most_open = 32;
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);  // Each thread has its own setting.
    const auto known = std::ranges::find(opened_, place, &Opened::first);
    if (known != opened_.end()) {
      opened_.splice(opened_.begin(), opened_, known);
      return known->second;
    }
    const Hdf5Handle access(H5Pcreate(H5P_FILE_ACCESS));
    checked(H5Pset_file_locking(access, false, true));  // Many network disks have none.
    const Hdf5Handle file(H5Fopen(place.file.c_str(), H5F_ACC_RDONLY, access));
    opened_.emplace_front(place, Hdf5Handle(H5Oopen(file, place.name.c_str(), H5P_DEFAULT)));
    if (opened_.size() > most_open) opened_.pop_back();
    return opened_.front().second;
  }

  using Opened = std::pair<Hdf5Place, Hdf5Handle>;
  std::list<Opened> opened_;
};

}  // namespace
}  // namespace twinvox

const twinvox::Hdf5Module* twinvox_hdf5() {
  H5dont_atexit();  // After a damaged file the library may be in no state to tidy up.
  static constexpr twinvox::Hdf5Module module{
      .make_reader = []() -> std::unique_ptr<twinvox::Hdf5Reader> {
        return std::make_unique<twinvox::LibraryReader>();
      },
      .write_outline = twinvox::write_outline,
      .read_numbers = twinvox::read_numbers,
  };
  return &module;
}
