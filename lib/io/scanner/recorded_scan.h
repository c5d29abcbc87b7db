#pragma once

#include "backend/flat_field.h"
#include "core/findings.h"
#include "ct/geometry/geometry.h"
#include "ct/preprocess/scan.h"
#include "io/image/file_series.h"

namespace twinvox {

/// Where a scan is, and which of a scanner's settings the user has replaced.
struct ProjectionsRequest {
  FileSeries files;   ///< The folder and the pattern may be empty if the scanner's file implies them.
  Path geometry;      ///< RTK's geometry, vectors or a scanner's own file; empty if the user describes the orbit.
  std::string entry;  ///< Which scan of an HDF5 file.
  Path angles;        ///< A list that replaces the orbit's or the scanner's.
  std::optional<double> axis_column;    ///< Of the stored images, from 0. It replaces what the scanner records.
  bool is_parallel = false;             ///< What the user says of the beam.
  std::optional<Vec3> origin, spacing;  ///< These replace what the files say.
  std::optional<Mat3> direction;
  std::optional<int> component;
  bool sinogram = false;  ///< Each row of the one image is a view.
  ct::Preprocessing steps;
  std::optional<ct::SimpleOrbit> orbit;  ///< In place of a geometry file.
  std::vector<Path> flats, flats_after, darks;
  ct::Illumination beam;
  ct::FaultSearch faults;
};

/// The images of a scan, and what its description says about them.
struct RecordedScan {
  explicit RecordedScan(ImageStack images) : stack(std::move(images)) {}

  ImageStack stack;
  ct::Geometry geometry;
  /// The gantry angle for each degree of the scanner's own angles, if the user may replace those and the axis.
  std::optional<double> sense;
  std::optional<Vec3> spacing;
  bool is_centred = false;    ///< The geometry's offsets are those of the images' middle.
  bool mirrors_rows = false;  ///< v falls with the row.
  std::optional<double> open_beam;
  std::vector<std::vector<StoredImage>> flats;  ///< The planes of each group are averaged, as are the darks'.
  std::vector<StoredImage> darks;
  std::vector<double> flat_views;   ///< If there are several groups: the view at which each was taken, in rising order.
  std::vector<Exposure> exposures;  ///< In place of those, one for each view.
  std::vector<double> water_polynomial;
  ct::Illumination beam;
  bool is_axial = false;  ///< See ScanSettings.
  std::optional<ct::PatientPosition> usual_position;
  std::vector<Path> other_inputs;
};

/// Whether it is HDF5, or has the extension of a Nikon's, Zeiss's, Bruker's or Waygate's file.
bool is_described_by_scanner(const Path& path);

/// Takes those, RTK's geometry, a table of vectors, Varian's scan XML or Elekta's _Frames.xml. Reads no pixels.
RecordedScan open_scan(const ProjectionsRequest& request, Findings& findings);

}  // namespace twinvox
