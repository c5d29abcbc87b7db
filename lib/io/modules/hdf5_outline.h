#pragma once

#include "io/modules/hdf5_handle.h"
#include "io/modules/hdf5_module.h"

// The part of the HDF5 module that volumes need. Hdf5Module describes the functions.

namespace twinvox {

inline Hdf5Handle unlocked_access() {
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  Hdf5Handle access(H5Pcreate(H5P_FILE_ACCESS));
  checked(H5Pset_file_locking(access, false, true));
  return access;
}

inline std::int64_t write_outline(const std::string& file, const Hdf5Outline& outline) {
  using enum Hdf5Dataset::Kind;
  const Hdf5Handle access = unlocked_access();
  checked(H5Pset_fapl_stdio(access));  // The usual driver refuses a file that is in no folder.
  constexpr hsize_t header_bytes = 4096;
  checked(H5Pset_meta_block_size(access, header_bytes));
  const Hdf5Handle whole(H5Fcreate(file.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access));
  const Hdf5Handle creation(H5Pcreate(H5P_DATASET_CREATE));
  checked(H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY));
  checked(H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER));
  checked(H5Pset_obj_track_times(creation, false));
  const std::vector<hsize_t> sizes(outline.shape.begin(), outline.shape.end());
  const Hdf5Handle space(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
  const Hdf5Handle type(H5Tcopy(outline.kind == real             ? H5T_IEEE_F32LE
                                : outline.kind == signed_integer ? H5T_STD_I8LE
                                                                 : H5T_STD_U8LE));
  if (outline.kind != real) checked(H5Tset_precision(type, size_t{8} * outline.bytes));
  const Hdf5Handle set(H5Dcreate2(whole, outline.name.c_str(), type, space, H5P_DEFAULT, creation, H5P_DEFAULT));

  const auto attach = [&](const std::string& name, hid_t kind, hsize_t count, const void* values) {
    const Hdf5Handle extent(count == 1 ? H5Screate(H5S_SCALAR) : H5Screate_simple(1, &count, nullptr));
    checked(H5Awrite(Hdf5Handle(H5Acreate2(set, name.c_str(), kind, extent, H5P_DEFAULT, H5P_DEFAULT)), kind, values));
  };
  for (const auto& [name, numbers] : outline.numbers) attach(name, H5T_NATIVE_DOUBLE, numbers.size(), numbers.data());
  for (const auto& [name, words] : outline.texts) {
    const Hdf5Handle string(H5Tcopy(H5T_C_S1));
    checked(H5Tset_size(string, words.size() + 1));
    attach(name, string, 1, words.c_str());
  }
  checked(H5Fflush(whole, H5F_SCOPE_LOCAL));
  return checked(static_cast<std::int64_t>(H5Dget_offset(set)));
}

inline std::vector<double> read_numbers(const Hdf5Place& place, const std::string& attribute) {
  const Hdf5Handle file(H5Fopen(place.file.c_str(), H5F_ACC_RDONLY, unlocked_access()));
  const Hdf5Handle object(H5Oopen(file, place.name.c_str(), H5P_DEFAULT));
  if (checked(H5Aexists(object, attribute.c_str())) == 0) return {};
  const Hdf5Handle found(H5Aopen(object, attribute.c_str(), H5P_DEFAULT));
  const hssize_t count = H5Sget_simple_extent_npoints(Hdf5Handle(H5Aget_space(found)));
  if (count < 1 || count > 64) return {};
  std::vector<double> numbers(count);
  checked(H5Aread(found, H5T_NATIVE_DOUBLE, numbers.data()));
  return numbers;
}

}  // namespace twinvox
