#pragma once

#include <pugixml.hpp>

#include "io/scanner/recorded_scan.h"

// The readers behind open_scan, and what they share.

namespace twinvox {

RecordedScan open_nikon_scan(const ProjectionsRequest& request, Findings& findings);

/// The views of the export that a Scan.xml belongs to.
std::vector<Path> truebeam_images(const ProjectionsRequest& request, Findings& findings);
void describe_truebeam_scan(const ProjectionsRequest& request, const pugi::xml_node& root, RecordedScan& scan,
                            Findings& findings);

/// The files that --path and --regexp name.
ImageStack open_named_images(const FileSeries& images, Findings& findings);

double scanner_number(const Path& path, std::string_view name, std::string_view text);

/// The first of that name at any depth, in any namespace.
pugi::xml_node element_named(const pugi::xml_node& within, std::string_view name);

/// A view with the two distances that a Varian scan's XML gives under these names.
ct::RtkView varian_distances(const Path& path, const pugi::xml_node& root, const char* sid, const char* sdd);

void require_one_format(const ImageStack& stack);

}  // namespace twinvox
