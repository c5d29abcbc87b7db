#include <map>
#include <numeric>

#include "core/error.h"
#include "core/interval.h"
#include "core/parallel.h"
#include "core/text.h"
#include "io/scanner/scanner_files.h"
#include "io/scanner/scanner_images.h"

namespace twinvox {
namespace {

namespace fs = std::filesystem;

std::string lower_name(const Path& path) { return lower_case(path.filename().string()); }

/// The folders within one whose names start so, in either case. Sorted.
std::vector<Path> subfolders(const Path& folder, std::string_view start) {
  std::vector<Path> found;
  std::error_code missing;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, missing)) {
    if (entry.is_directory(missing) && lower_name(entry).starts_with(start)) found.push_back(entry);
  }
  std::ranges::sort(found);
  return found;
}

Path export_of(const ProjectionsRequest& request) { return fs::absolute(request.geometry).parent_path(); }

/// The .xim files at any depth below Calibrations/AIR-* whose names start so.
std::vector<Path> blanks_named(const ProjectionsRequest& request, std::string_view start) {
  std::vector<Path> found;
  for (const Path& calibrations : subfolders(export_of(request), "calibrations")) {
    for (const Path& air : subfolders(calibrations, "air-")) {
      for (const Path& file : fs::recursive_directory_iterator(air, fs::directory_options::skip_permission_denied)) {
        if (lower_name(file).starts_with(start) && scanner_of(file) == Scanner::varian_xim) found.push_back(file);
      }
    }
  }
  std::ranges::sort(found);
  const auto is_old = [](const Path& file) { return lower_name(file.parent_path()) != "current"; };
  if (!std::ranges::all_of(found, is_old)) std::erase_if(found, is_old);
  if (!found.empty() && found.front().parent_path() != found.back().parent_path()) {
    throw InputError("{} has blank scans in both {} and {}; give the right one as --flat", request.geometry.string(),
                     found.front().parent_path().string(), found.back().parent_path().string());
  }
  return found;
}

/// One, or from software 2.7 on a turn of them for each direction.
std::vector<Path> blanks_of(const ProjectionsRequest& request, const pugi::xml_node& root) {
  const auto text = [&](const char* name) { return trimmed(element_named(root, name).child_value()); };
  if (lower_case(text("Bowtie")) == "none") return blanks_named(request, "filter.xim");
  const bool has_turns = !blanks_named(request, "filterbowtie_c").empty();
  const std::string_view version = element_named(root, "Scan").attribute("Version").value();
  if (std::vector<Path> one = blanks_named(request, "filterbowtie.xim");
      !has_turns || (!one.empty() && version.starts_with("2.0")))
    return one;
  const auto angle = [&](const char* name) { return scanner_number(request.geometry, name, text(name)); };
  return blanks_named(request, angle("StopAngle") > angle("StartAngle") ? "filterbowtie_cc" : "filterbowtie_cw");
}

/// KVNormChamber measures the tube's output. A file without a reading gets the median of the others; none if all lack
/// one.
std::vector<double> outputs_of(const std::vector<XimProperties>& files) {
  std::vector<double> outputs, readings;
  for (const XimProperties& file : files) {
    if (outputs.emplace_back(file.or_zero("KVNormChamber")) > 0) readings.push_back(outputs.back());
  }
  if (readings.empty()) return {};
  std::ranges::sort(readings);
  std::ranges::replace_if(outputs, [](double output) { return output <= 0; }, readings[readings.size() / 2]);
  return outputs;
}

/// Between the blanks on either side of a gantry angle, round the circle.
Exposure between(const std::map<double, int>& blanks, double angle) {
  const auto above = blanks.upper_bound(wrap(angle, 360));
  const auto before = std::prev(above == blanks.begin() ? blanks.end() : above);
  const auto after = above == blanks.end() ? blanks.begin() : above;
  const double share = before == after ? 0 : wrap(angle - before->first, 360) / wrap(after->first - before->first, 360);
  return {{before->second, after->second}, {static_cast<float>(1 - share), static_cast<float>(share)}};
}

void expose(const ProjectionsRequest& request, const pugi::xml_node& root, const std::vector<XimProperties>& views,
            RecordedScan& scan, Findings& findings) {
  const bool are_given = !request.flats.empty();
  const std::vector<Path> paths = are_given ? request.flats : blanks_of(request, root);
  if (paths.empty()) {
    findings.warn(
        "there is no blank scan below Calibrations/AIR-* beside {}, so one count stands for the open beam and "
        "densities will be off; copy that folder, or give --flat",
        request.geometry.string());
    return;
  }
  std::vector<XimProperties> blanks;
  blanks.reserve(paths.size());
  for (const Path& path : paths)
    blanks.push_back(scanner_of(path) == Scanner::varian_xim ? xim_properties(path) : XimProperties());
  std::vector<double> outputs = outputs_of(views), blank_outputs = outputs_of(blanks);
  if (outputs.empty() || blank_outputs.empty()) {
    findings.warn(
        "{} has no KVNormChamber reading, so the views are taken to have had the tube output of the blank scan",
        (outputs.empty() ? views.front().path : paths.front()).string());
    outputs.assign(views.size(), 1);
    blank_outputs.assign(blanks.size(), 1);
  }
  std::map<double, int> by_angle{{0, 0}};
  if (are_given) {
    blank_outputs = {std::reduce(blank_outputs.begin(), blank_outputs.end()) / static_cast<double>(paths.size())};
  } else {
    findings.note("Blank scan: {}{}", paths.front().string(),
                  paths.size() > 1 ? fmt::format(" and {} more", paths.size() - 1) : "");
    by_angle.clear();
    for (int index = 0; index < std::ssize(paths); ++index) {
      scan.flats.push_back({require_image(paths[index])});
      by_angle[paths.size() > 1 ? wrap(blanks[index].required("GantryRtn"), 360) : 0] = index;
    }
  }
  for (size_t view = 0; view < views.size(); ++view) {
    Exposure& exposure =
        scan.exposures.emplace_back(between(by_angle, by_angle.size() > 1 ? views[view].required("GantryRtn") : 0));
    for (const int k : {0, 1})
      exposure.shares[k] *= static_cast<float>(outputs[view] / blank_outputs[exposure.flats[k]]);
  }
}

void check_settings(const std::vector<XimProperties>& views, Findings& findings) {
  const auto values = [&](const char* name) {
    Interval interval;
    for (const XimProperties& view : views) {
      if (view.numbers.contains(name)) interval.add(view.numbers.at(name));
    }
    return interval;
  };
  const std::string first = views.front().path.string();
  for (const char* name : {"CouchLng", "CouchLat", "CouchVrt"}) {
    if (values(name).length() <= 0.2) continue;
    throw InputError("the couch moved by {:.0f} mm ({}) between {} and the other views; give one scan's with --path",
                     10 * values(name).length(), name, first);
  }
  if (const Interval turn = values("CouchRtn"); turn.length() >= 0 && std::abs(std::sin(radians(turn.high))) > 0.01) {
    findings.warn("{} records a turned couch (CouchRtn {:.1f}); the volume is in the room's frame, not the couch's",
                  first, turn.high);
  }
  if (values("ImageFlipped").largest_size() > 0) {
    findings.warn(
        "{} sets ImageFlipped, whose meaning is unconfirmed; check that the volume is not mirrored head to foot",
        first);
  }
  if (const double shift = values("KVDetectorLng").largest_size(); shift > 0.1) {
    findings.warn(
        "{} shifts the panel {:.1f} mm along the axis (KVDetectorLng), whose sign is unconfirmed; check "
        "the volume's place",
        first, 10 * shift);
  }
}

}  // namespace

std::vector<Path> truebeam_images(const ProjectionsRequest& request, Findings& findings) {
  std::vector<Path> folders{request.files.folder}, images;
  if (request.files.folder.empty()) {
    const std::vector<Path> acquisitions = subfolders(export_of(request), "acquisitions");
    folders = acquisitions.empty() ? acquisitions : subfolders(acquisitions.front(), "");
    const auto is_view = [](const Path& file) { return lower_name(file).starts_with("proj_"); };
    std::erase_if(folders,
                  [&](const Path& folder) { return std::ranges::none_of(fs::directory_iterator(folder), is_view); });
  }
  for (const Path& folder : folders) {
    const FileSeries series{folder, "^[pP][rR][oO][jJ]_([0-9]+)\\.[xX][iI][mM]$", 1, true};
    std::ranges::copy(list_files(series, findings), back_inserter(images));
  }
  if (!images.empty()) return images;
  throw InputError("there is no Acquisitions/*/Proj_*.xim beside {}; name the images with --path and --regexp",
                   request.geometry.string());
}

void describe_truebeam_scan(const ProjectionsRequest& request, const pugi::xml_node& root, RecordedScan& scan,
                            Findings& findings) {
  ct::RtkView view = varian_distances(request.geometry, root, "SAD", "SID");
  require_one_format(scan.stack);
  std::vector<XimProperties> views(scan.stack.images().size());
  parallel_for(std::ssize(views),
               [&](int64_t index) { views[index] = xim_properties(scan.stack.images()[index].path); });
  for (const XimProperties& recorded : views) {
    view.gantry = wrap(180 - recorded.required("KVSourceRtn"), 360);
    view.offset_x = 10 * recorded.required("KVDetectorLat");
    view.offset_y = 10 * recorded.required("KVDetectorLng");
    scan.geometry.views.emplace_back(view);
  }
  check_settings(views, findings);
  const ct::Preprocessing& steps = request.steps;
  if (steps.logarithm && !steps.open_beam && !steps.dark) expose(request, root, views, scan, findings);
  scan.mirrors_rows = true;  // Row 0 is nearest the gantry.
  scan.usual_position = ct::PatientPosition::hfs;
  findings.corrects_first_release = true;
}

}  // namespace twinvox
