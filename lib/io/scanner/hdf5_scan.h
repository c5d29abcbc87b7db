#pragma once

#include "io/hdf5/hdf5_images.h"
#include "io/scanner/recorded_scan.h"

// What the readers of Data Exchange and NeXus share.

namespace twinvox {

/// A parallel-beam scan in HDF5, in terms that either layout has.
struct BeamlineScan {
  StoredImage views;
  std::vector<std::vector<StoredImage>> flats;
  std::vector<double> flat_views;
  std::vector<StoredImage> darks;
  std::vector<double> angles;  ///< In degrees. Empty if the user gives them.
  std::optional<double> pixel_width, pixel_height, axis_column;
  ct::Illumination beam;
};

/// Reads the small values of a scan, which beamlines often leave unset, NaN or dangling.
class BeamlineFile {
 public:
  BeamlineFile(const Path& path, Findings& findings) : files(std::make_shared<Hdf5Files>(path)), findings_(findings) {}

  /// In lower case.
  std::string unit_of(const Hdf5Place& place) const;
  /// These take the first of the paths that has a finite value. `usual` is its unit, if it states none.
  std::optional<double> number(const Hdf5Place& group, const char* path) const;
  std::optional<double> millimetres(const Hdf5Place& group, std::initializer_list<const char*> paths,
                                    const char* usual = "") const;
  std::optional<double> kiloelectronvolts(const Hdf5Place& group, std::initializer_list<const char*> paths) const;

  std::shared_ptr<Hdf5Files> files;

 private:
  Findings& findings_;
};

BeamlineScan read_nexus(const ProjectionsRequest& request, const BeamlineFile& file, Findings& findings);

}  // namespace twinvox
