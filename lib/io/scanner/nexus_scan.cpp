#include "core/error.h"
#include "core/text.h"
#include "io/scanner/hdf5_scan.h"
#include "io/scanner/scanner_files.h"

// NXtomo (nexusformat/definitions), and the files of beamlines that follow it only in part.

namespace twinvox {
namespace {

/// A detector with keys, and the entry that it belongs to.
struct NexusDetector {
  Hdf5Place entry, group;
  std::string path;  ///< From the root, as --entry takes it.
  std::string name;
  bool is_nxtomo = false;
};

struct NexusGroup {
  Hdf5Place place;
  std::string path, name;
};

std::vector<NexusGroup> members_of(const Hdf5Files& files, const NexusGroup& group) {
  std::vector<NexusGroup> found;
  for (const std::string& name : files.members(group.place)) {
    if (const Hdf5Target target = files.follow(group.place, name); target.place)
      found.push_back({*target.place, group.path + "/" + name, name});
  }
  return found;
}

void add_detectors(const Hdf5Files& files, const NexusGroup& entry, std::vector<NexusDetector>& detectors) {
  const std::optional<Hdf5Place> definition = files.follow(entry.place, "definition").place;
  const bool is_nxtomo = definition && files.text(*definition) == "NXtomo";
  const std::optional<Hdf5Place> instrument = files.follow(entry.place, "instrument").place;
  if (!instrument) return;
  for (const NexusGroup& group : members_of(files, {*instrument, entry.path + "/instrument"})) {
    const Hdf5Target keys = files.follow(group.place, "image_key");
    if (keys.place || !keys.break_in_link.empty() || (is_nxtomo && group.name == "detector"))
      detectors.push_back({entry.place, group.place, group.path, group.name, is_nxtomo});
  }
}

/// NXtomo has links to its fields in the group `data`, and some files have only those.
std::string path_of_field(const Hdf5Files& files, const NexusDetector& detector, const std::string& field) {
  const std::string own = "instrument/" + detector.name + "/" + field, shared = "data/" + field;
  const bool takes_shared = detector.name == "detector" && !files.follow(detector.entry, own).place &&
                            files.follow(detector.entry, shared).place;
  return takes_shared ? shared : own;
}

NexusDetector choose_detector(const ProjectionsRequest& request, const Hdf5Files& files) {
  const std::string name = request.geometry.string();
  std::vector<NexusDetector> all;
  for (const NexusGroup& entry : members_of(files, {files.root()})) {
    add_detectors(files, entry, all);
    for (const NexusGroup& part : members_of(files, entry)) add_detectors(files, part, all);
  }
  if (all.empty()) {
    throw InputError("{} has neither /exchange/data nor a NeXus detector with an image_key; give the scan's main file",
                     name);
  }
  const auto list = [](const std::vector<NexusDetector>& some) {
    std::vector<std::string> paths;
    paths.reserve(some.size());
    for (const NexusDetector& one : some)
      paths.push_back(one.is_nxtomo && one.name == "detector" ? Path(one.path).parent_path().parent_path().string()
                                                              : one.path);
    return printable(fmt::format("{}", fmt::join(paths, ", ")));
  };
  const std::string wanted = fmt::format("/{}/", fmt::join(words(request.entry, "/"), "/")), every = list(all);
  std::erase_if(all, [&](const NexusDetector& one) { return wanted != "//" && !(one.path + "/").starts_with(wanted); });
  if (all.empty())
    throw InputError("{} has no scan at {}; give --entry one of these: {}", name, excerpt(request.entry), every);
  if (std::ranges::any_of(all, &NexusDetector::is_nxtomo)) std::erase_if(all, std::not_fn(&NexusDetector::is_nxtomo));

  std::vector<NexusDetector> readable;
  std::vector<Hdf5Place> seen;
  std::vector<std::string> breaks;
  for (const NexusDetector& one : all) {
    const Hdf5Target data = files.follow(one.entry, path_of_field(files, one, "data"));
    if (!data.break_in_link.empty()) breaks.push_back(data.break_in_link);
    const std::optional<Hdf5Dataset> set = data.place ? files.dataset(*data.place) : std::nullopt;
    // Each NXtomo entry is a scan, so one whose frames are missing is not passed over.
    if (!one.is_nxtomo && (!set || set->shape.size() != 3)) continue;
    if (data.place && std::ranges::count(seen, *data.place) > 0) continue;
    if (data.place) seen.push_back(*data.place);
    readable.push_back(one);
  }
  if (readable.size() == 1) return readable.front();
  if (!readable.empty()) throw InputError("{} holds several scans; choose one with --entry: {}", name, list(readable));
  if (breaks.empty())
    throw InputError("{} has no detector with frames of (frame, row, column); export it as NXtomo", name);
  throw InputError("the frames of {} need {}; copy the whole scan, with its folders", name, fmt::join(breaks, " or "));
}

std::vector<double> one_for_each_frame(Hdf5Files& files, const Hdf5Place& place, int64_t frames) {
  std::vector<double> values = read_numbers(files, place);
  if (std::ssize(values) == frames) return values;
  throw InputError("{} has {} for {}; check that the scan was finished", to_text(place),
                   counted(std::ssize(values), "value"), counted(frames, "frame"));
}

struct SortedFrames {
  Shape views, darks;
  std::map<int64_t, Shape> flats;  ///< By the number of views before them.
};

SortedFrames sort_frames(Hdf5Files& files, const NexusDetector& detector, int64_t count, Findings& findings) {
  enum Key { alignment = -1, view, flat, dark, invalid };
  const Hdf5Place place = files.require(detector.entry, path_of_field(files, detector, "image_key"));
  const std::optional<Hdf5Place> control =
      files.find(detector.entry, path_of_field(files, detector, "image_key_control"));
  const std::vector<double> keys = one_for_each_frame(files, place, count),
                            controls = control ? one_for_each_frame(files, *control, count) : keys;
  SortedFrames sorted;
  int64_t left_out = 0;
  for (int64_t at = 0; at < count; ++at) {
    const double key = controls[at] == +alignment ? +alignment : keys[at];
    if (key == +view) {
      sorted.views.push_back(at);
    } else if (key == +flat) {
      sorted.flats[std::ssize(sorted.views)].push_back(at);
    } else if (key == +dark) {
      sorted.darks.push_back(at);
    } else if (key == +invalid || key == +alignment) {
      ++left_out;
    } else {
      throw InputError("{} gives frame {} the key {}; write 0 for a view, 1 for a flat, 2 for a dark or 3",
                       to_text(place), at, key);
    }
  }
  if (sorted.views.empty()) throw InputError("{} marks no frame as a view; give the scan's own file", to_text(place));
  if (left_out > 0) findings.note("Left out {}, marked as invalid or as for alignment", counted(left_out, "frame"));
  return sorted;
}

/// Without NXtomo, the angles lie among other readings in the NXdata group that has the detector's name.
Hdf5Place find_nexus_angles(const BeamlineFile& file, const NexusDetector& detector, int64_t frames) {
  Hdf5Files& files = *file.files;
  std::vector<std::string> breaks;
  for (const char* path : {"sample/rotation_angle", "data/rotation_angle"}) {
    const Hdf5Target target = files.follow(detector.entry, path);
    if (target.place) return *target.place;
    if (!target.break_in_link.empty()) breaks.push_back(target.break_in_link);
  }
  const std::optional<Hdf5Place> data = files.follow(detector.entry, detector.name).place;
  const std::string axis = data ? files.text(*data, "axes") : "";
  std::map<std::string, Hdf5Place> turning;
  for (const std::string& name : data ? files.members(*data) : std::vector<std::string>()) {
    const std::string lower = lower_case(name);
    const auto is_in_name = [&](const char* word) { return lower.find(word) != std::string::npos; };
    const bool is_named_so =
        name == axis || std::ranges::any_of(std::array{"theta", "angle", "rot", "omega"}, is_in_name);
    const Hdf5Target target = files.follow(*data, name);
    if (!target.place && is_named_so) breaks.push_back(target.break_in_link);
    const std::optional<Hdf5Dataset> set = target.place ? files.dataset(*target.place) : std::nullopt;
    if (!set || set->shape != Shape{frames} || set->kind >= Hdf5Dataset::Kind::text) continue;
    const std::string unit = file.unit_of(*target.place);
    if (!is_named_so && unit != "deg" && !unit.starts_with("degree") && !unit.starts_with("rad")) continue;
    const auto [low, high] = std::ranges::minmax(read_numbers(files, *target.place));
    if (!(high - low < 1)) turning.emplace(name, *target.place);
  }
  // What the motor reached is better than what it was set to.
  const std::string reached = axis.ends_with("_set") ? axis.substr(0, axis.size() - 4) : axis;
  for (const std::string& name : {reached, axis}) {
    if (turning.contains(name)) return turning.at(name);
  }
  if (turning.size() == 1) return turning.begin()->second;
  if (turning.empty() && !breaks.empty()) {
    throw InputError("the angles of {} need {}; copy the whole scan, or give --angles", files.root().file,
                     fmt::join(breaks, " or "));
  }
  throw InputError("{} has {} of angles for the frames of {}; give the views' with --angles", files.root().file,
                   turning.empty() ? "no list" : "several lists", printable(detector.path));
}

std::vector<double> nexus_angles(const BeamlineFile& file, const NexusDetector& detector, int64_t frames,
                                 const Shape& views, Findings& findings) {
  const Hdf5Place place = find_nexus_angles(file, detector, frames);
  std::vector<double> angles = read_numbers(*file.files, place);
  if (angles.size() != views.size()) {
    angles = one_for_each_frame(*file.files, place, frames);
    for (size_t at = 0; at < views.size(); ++at) angles[at] = angles[views[at]];
    angles.resize(views.size());
  }
  findings.note("Angles: {}", to_text(place));
  return in_degrees(to_text(place), angles, file.unit_of(place), findings);
}

}  // namespace

BeamlineScan read_nexus(const ProjectionsRequest& request, const BeamlineFile& file, Findings& findings) {
  Hdf5Files& files = *file.files;
  const NexusDetector detector = choose_detector(request, files);
  const Hdf5Place& group = detector.group;
  const Hdf5Images frames(file.files, files.require(detector.entry, path_of_field(files, detector, "data")));
  const SortedFrames sorted = sort_frames(files, detector, frames.frames(), findings);
  BeamlineScan scan{frames.image_of(sorted.views)};
  for (const auto& [views_before, flats] : sorted.flats) {
    if (!wants_recorded_flats(request)) break;
    scan.flats.push_back({frames.image_of(flats)});
    scan.flat_views.push_back(static_cast<double>(views_before) - 0.5);
  }
  if (request.darks.empty() && !sorted.darks.empty()) scan.darks = {frames.image_of(sorted.darks)};
  if (request.angles.empty()) scan.angles = nexus_angles(file, detector, frames.frames(), sorted.views, findings);

  // The sample's own, where it has one, allows for the optics.
  const auto pixel = [&](const char* of_sample, const char* of_detector) {
    const std::optional<double> size = file.millimetres(detector.entry, {of_sample});
    return size ? size : file.millimetres(group, {of_detector});
  };
  scan.pixel_width = pixel("sample/x_pixel_size", "x_pixel_size");
  scan.pixel_height = pixel("sample/y_pixel_size", "y_pixel_size");
  scan.axis_column = file.number(group, "x_rotation_axis_pixel_position");
  if (scan.axis_column == 0) scan.axis_column.reset();
  scan.beam = {file.kiloelectronvolts(detector.entry, {"beam/incident_energy", "instrument/beam/incident_energy",
                                                       "instrument/monochromator/energy"}),
               file.millimetres(group, {"distance"})};
  const std::optional<Hdf5Place> view = files.follow(group, "field_of_view").place;
  if (view && lower_case(files.text(*view)) == "half" && !scan.axis_column && !request.axis_column)
    findings.note("Field of view: Half, so the axis lies near an edge, and needs --calibrate or --axis-column");
  return scan;
}

}  // namespace twinvox
