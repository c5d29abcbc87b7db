#pragma once

#include <pugixml.hpp>

#include "io/scanner/recorded_scan.h"

// The readers behind open_scan, and what they share.

namespace twinvox {

RecordedScan open_nikon_scan(const ProjectionsRequest& request, Findings& findings);
RecordedScan open_bruker_scan(const ProjectionsRequest& request, Findings& findings);
RecordedScan open_waygate_scan(const ProjectionsRequest& request, Findings& findings);
RecordedScan open_zeiss_scan(const ProjectionsRequest& request, Findings& findings);
RecordedScan open_hdf5_scan(const ProjectionsRequest& request, Findings& findings);
/// The views among some EDF files, with the flats and the dark that lie beside them.
RecordedScan open_edf_scan(const ProjectionsRequest& request, std::vector<Path> files, Findings& findings);

/// The views of the export that a Scan.xml belongs to.
std::vector<Path> truebeam_images(const ProjectionsRequest& request, Findings& findings);
void describe_truebeam_scan(const ProjectionsRequest& request, const pugi::xml_node& root, RecordedScan& scan,
                            Findings& findings);

/// The files that --path and --regexp name.
std::vector<Path> list_named_images(const FileSeries& images, Findings& findings);

/// How many pixels the axis lies from the middle, by the column that the scanner records; 0 if the user gives one.
double recorded_axis(const ProjectionsRequest& request, std::optional<double> column, int64_t columns,
                     Findings& findings);

/// Whether the user's options leave the open beam to the scan's own flats.
inline bool wants_recorded_flats(const ProjectionsRequest& request) {
  return request.flats.empty() && !request.steps.open_beam && request.steps.logarithm;
}
void warn_without_flats(const ProjectionsRequest& request, const RecordedScan& scan, Findings& findings);
void warn_unapplied(const Path& path, std::string_view setting, std::string_view remedy, Findings& findings);
/// Comes before the images are looked for, so that `info` can say this much without them.
void note_scanner(std::string_view maker, int64_t views, const ct::RtkView& view, Findings& findings);

// Defined in view_angles.cpp. `name` is how errors refer to the angles.
/// Refuses angles that are not finite, or all the same.
void check_angles(const std::string& name, const std::vector<double>& angles);
/// The same, for angles that may be in radians.
std::vector<double> in_degrees(const std::string& name, std::vector<double> angles, std::string_view unit,
                               Findings& findings);
/// A text file with an angle in each line, perhaps after its number, or all in one line.
std::vector<double> read_angles(const Path& path, Findings& findings);

double scanner_number(const Path& path, std::string_view name, std::string_view text);

/// The first of that name at any depth, in any namespace.
pugi::xml_node element_named(const pugi::xml_node& within, std::string_view name);

/// A view with the two distances that a Varian scan's XML gives under these names.
ct::RtkView varian_distances(const Path& path, const pugi::xml_node& root, const char* sid, const char* sdd);

void require_one_format(const ImageStack& stack);

}  // namespace twinvox
