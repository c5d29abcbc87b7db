#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "io/bids/bids_data_set.h"
#include "io/bids/field_map_files.h"
#include "io/fsl/field_files.h"
#include "io/fsl/scan_tables.h"

namespace twinvox {
namespace {

using Images = std::vector<const BidsImage*>;

bool share_a_name(const std::vector<std::string>& a, const std::vector<std::string>& b) {
  return std::ranges::find_first_of(a, b) != a.end();
}

bool has_matrix_of(const BidsImage& image, const BidsImage& other) {
  const CentredGrid own = FslImage(image.file).grid(), wanted = FslImage(other.file).grid();
  return own.size == wanted.size && std::abs(own.spacing.x / wanted.spacing.x - 1) < 0.01;
}

bool are_reversed(const BidsImage& a, const BidsImage& b) {
  const auto &first = a.sidecar.direction, &second = b.sidecar.direction;
  if (first && second && first->sign * second->sign != 0)
    return first->axis != second->axis || first->sign != second->sign;
  return a.entity("dir") != b.entity("dir");
}

bool are_versions(const BidsImage& a, const BidsImage& b) {
  return a.entity("rec") != b.entity("rec") || a.entity("echo") != b.entity("echo");
}

/// The identifiers of the fields that a series asks for. One that only helps to measure a field lies in it too.
const std::vector<std::string>& sources_of(const BidsImage& series) {
  return series.sidecar.field_sources.empty() ? series.sidecar.field_identifiers : series.sidecar.field_sources;
}

int64_t weighted_volumes(const BidsImage& series) {
  const std::vector<Path> tables = companions_of(series.file, ".bval");
  if (tables.empty()) return 0;
  const FslImage image(series.file);
  return std::ranges::count_if(read_b_values(tables.front(), image.volumes(), image.name()), &Encoding::is_weighted);
}

std::string shared_entities(const Images& series) {
  const std::string first = series.front()->stem();
  std::vector<std::string_view> entities = words(first, "_");
  entities.pop_back();
  std::erase_if(entities, [&](std::string_view entity) {
    return !std::ranges::all_of(series, [&](const BidsImage* image) {
      const std::string name = image->stem();
      return std::ranges::count(words(name, "_"), entity) > 0;
    });
  });
  return fmt::format("{}", fmt::join(entities, "_"));
}

class SessionScans {
 public:
  SessionScans(const Path& session, const std::vector<BidsImage>& images) : session_(session), images_(images) {
    for (const BidsImage& image : images) {
      if (image.session != session) continue;
      if (image.suffix() != "dwi" && image.suffix() != "epi") continue;
      if (!image.problem.empty()) throw InputError("{}", image.problem);
      if (image.suffix() != "dwi") continue;
      const bool is_map = image.is_derived() && weighted_volumes(image) < fewest_kept_directions;
      (is_map || !image.is_magnitude() ? others_ : series_).push_back(&image);
    }
    for (const BidsImage* series : series_) {
      weighted_[series] = weighted_volumes(*series);
      most_weighted_ = std::max(most_weighted_, weighted_[series]);
      fields_[series] = field_of(*series);
      maps_[series] = fields_[series].empty() ? map_of(*series) : nullptr;
    }
    group_series();
  }

  std::vector<BidsScan> scans() const {
    std::vector<BidsScan> scans;
    scans.reserve(groups_.size());
    for (const Images& group : groups_) scans.push_back(scan_of(group));
    // Groups that differ in what their names do not show are named after their first series.
    const std::vector<BidsScan> named = scans;
    for (size_t k = 0; k < scans.size(); ++k) {
      if (std::ranges::count(named, named[k].name, &BidsScan::name) > 1)
        scans[k].name = shared_entities({groups_[k].front()});
    }
    for (const BidsImage* series : series_) {
      if (is_short(*series)) warn_if_unused(*series, scans);
    }
    for (const BidsImage* part : others_) {
      if (part->entity("part") != "real" || has_magnitude(*part)) continue;
      scans.push_back({.name = shared_entities({part}),
                       .problem = fmt::format("{} holds the real part of a series, and there is no part-mag image; "
                                              "make one from the real and the imaginary part",
                                              part->file.string())});
    }
    if (scans.empty() && !others_.empty()) {
      scans.push_back(
          {.name = shared_entities(others_),
           .problem = fmt::format(
               "{} is a computed map or no magnitude image, and its session has no other series; add the series",
               others_.front()->file.string())});
    }
    return scans;
  }

 private:
  /// A series of a few volumes only serves another's field, and must not become a scan of its own.
  bool is_short(const BidsImage& series) const {
    return weighted_.at(&series) < std::min(most_weighted_, fewest_kept_directions);
  }

  bool has_magnitude(const BidsImage& part) const {
    return std::ranges::any_of(series_, [&](const BidsImage* series) {
      return std::ranges::all_of(std::array{"acq", "dir", "run"},
                                 [&](const char* key) { return series->entity(key) == part.entity(key); });
    });
  }

  static bool is_echo_planar(const BidsImage& image) {
    return image.suffix() == "epi" || image.suffix() == "sbref" || image.suffix() == "dwi";
  }

  bool may_serve(const BidsImage& image) const {
    return image.is_magnitude() && std::ranges::count(others_, &image) == 0;
  }

  bool is_tied(const BidsImage& image, const BidsImage& series) const {
    if (&image == &series || !may_serve(image)) return false;
    if (!share_a_name(image.sidecar.field_identifiers, sources_of(series)))
      return measured_sources(series).empty() && image.is_intended_for(series);
    // An identifier should be unique within the subject, but templates repeat it in every session.
    return image.session == session_ || std::ranges::none_of(images_, [&](const BidsImage& own) {
             return own.session == session_ && (!is_echo_planar(own) || are_reversed(own, series)) &&
                    share_a_name(own.sidecar.field_identifiers, image.sidecar.field_identifiers);
           });
  }

  /// Those of a series' sources that tie it to another echo-planar image.
  std::set<std::string> measured_sources(const BidsImage& series) const {
    std::set<std::string> sources;
    for (const std::string& source : sources_of(series)) {
      const auto names_it = [&](const BidsImage& other) {
        return &other != &series && is_echo_planar(other) &&
               (std::ranges::count(other.sidecar.field_identifiers, source) > 0 ||
                (std::ranges::count(series.sidecar.field_identifiers, source) > 0 &&
                 std::ranges::count(other.sidecar.field_sources, source) > 0));
      };
      if (std::ranges::any_of(images_, names_it)) sources.insert(source);
    }
    return sources;
  }

  /// What tells one field from another: its identifiers, or else the reversed images that are intended for the series.
  /// Two that differ only in dir- are one pair.
  std::set<std::string> field_of(const BidsImage& series) const {
    std::set<std::string> field = measured_sources(series);
    if (!field.empty()) return field;
    for (const BidsImage& image : images_) {
      if (image.suffix() == "epi" && is_tied(image, series))
        field.insert(fmt::format("{} {} {}", image.entity("ses"), image.entity("acq"), image.entity("run")));
    }
    return field;
  }

  /// The gradient-echo map that is tied to a series, if there is one.
  const BidsImage* map_of(const BidsImage& series) const {
    Images tied;
    for (const BidsImage& image : images_) {
      if (!is_echo_planar(image) && is_tied(image, series) && obstacle_to(image, series).empty())
        tied.push_back(&image);
    }
    return best_map(tied, series);
  }

  /// What tells the field of one series from that of another.
  auto field_and_map(const BidsImage& series) const { return std::tie(fields_.at(&series), maps_.at(&series)); }
  bool names_no_field(const BidsImage& series) const {
    return fields_.at(&series).empty() && maps_.at(&series) == nullptr;
  }

  bool may_join(const BidsImage& series, const BidsImage& first) const {
    const bool names_no_scan = series.sidecar.multipart.empty() && is_short(series);
    return (series.sidecar.multipart == first.sidecar.multipart || names_no_scan) && !are_versions(series, first) &&
           FslImage(series.file).has_grid_of(FslImage(first.file));
  }

  /// Whether two series that do not name one field lie in one all the same.
  bool shares_field(const BidsImage& series, const BidsImage& first) const {
    const bool have_two_maps = maps_.at(&series) != nullptr && maps_.at(&first) != nullptr;
    // Without a b=0 volume a series cannot be corrected alone.
    if (fields_.at(&series).empty() && !have_two_maps)
      return are_reversed(series, first) || !series.sidecar.multipart.empty() ||
             weighted_.at(&series) == FslImage(series.file).volumes();
    const bool have_one_shim = !series.sidecar.shim.empty() && series.sidecar.shim == first.sidecar.shim;
    return are_reversed(series, first) && (have_one_shim || is_tied(series, first) || is_tied(first, series));
  }

  void group_series() {
    // Those that name their field go first, so that a reversed series that names none finds them.
    Images order = series_;
    std::ranges::stable_sort(order, {}, [&](const BidsImage* series) {
      return std::tuple(is_short(*series), fields_.at(series).empty(), names_no_field(*series));
    });
    for (const BidsImage* series : order) {
      const auto only_group = [&](auto is_wanted) {
        const auto fits = [&](const Images& group) {
          return may_join(*series, *group.front()) && is_wanted(*group.front());
        };
        return std::ranges::count_if(groups_, fits) == 1 ? std::ranges::find_if(groups_, fits) : groups_.end();
      };
      auto group = only_group([&](const BidsImage& first) { return field_and_map(first) == field_and_map(*series); });
      if (group == groups_.end())
        group = only_group([&](const BidsImage& first) { return shares_field(*series, first); });
      if (group != groups_.end()) {
        group->push_back(series);
      } else if (!is_short(*series)) {
        groups_.push_back({series});
      }
    }
    for (Images& group : groups_) std::ranges::sort(group);
    std::ranges::sort(groups_);
  }

  bool is_untied(const BidsImage& image) const {
    return image.suffix() == "dwi" ? names_no_field(image) : image.names_no_series();
  }

  /// What is tied to a series of the group. Failing that, the reversed images and series that are tied to nothing.
  Images offered_to(const Images& group) const {
    const BidsImage& first = *group.front();
    Images tied, untied;
    for (const BidsImage& image : images_) {
      if (std::ranges::count(group, &image) > 0) continue;
      if (std::ranges::any_of(group, [&](const BidsImage* series) { return is_tied(image, *series); })) {
        tied.push_back(&image);
      } else if (image.session == session_ && may_serve(image) && is_untied(image) && image.suffix() != "sbref") {
        untied.push_back(&image);
      }
    }
    const bool reverses_itself =
        std::ranges::any_of(group, [&](const BidsImage* series) { return are_reversed(first, *series); });
    const bool is_served = reverses_itself || !fields_.at(&first).empty();
    std::erase_if(untied, [&](const BidsImage* image) {
      return is_echo_planar(*image) && (is_served || (image->suffix() == "dwi" && !are_reversed(*image, first)));
    });
    // Several reconstructions or echoes of one image are no repeats, so the series' own kind goes first.
    tied.insert(tied.end(), untied.begin(), untied.end());
    const Images all = tied;
    std::erase_if(tied, [&](const BidsImage* image) {
      if (!are_versions(*image, first)) return false;
      if (image->suffix() == "dwi" && (reverses_itself || !are_reversed(*image, first))) return true;
      return std::ranges::any_of(all, [&](const BidsImage* other) {
        return other->suffix() == image->suffix() && !are_versions(*other, first);
      });
    });
    return tied;
  }

  static bool lacks_magnitude(const BidsImage& map) {
    const std::string stem = without_image_extension(map.file);
    return map.suffix() == "fieldmap" && !map.sidecar.units.empty() &&
           !is_image_there(stem.substr(0, stem.rfind('_')) + "_magnitude");
  }

  /// First come the maps that the series names, then those that name it; among them those of its session, and then of
  /// its shim. Null if that leaves several of which none is tied to it.
  static const BidsImage* best_map(Images maps, const BidsImage& series) {
    const auto rank = [&](const BidsImage* map) {
      return std::tuple(!share_a_name(map->sidecar.field_identifiers, sources_of(series)), map->names_no_series(),
                        map->session != series.session, !map->is_intended_for(series),
                        map->sidecar.shim.empty() || map->sidecar.shim != series.sidecar.shim);
    };
    std::ranges::stable_sort(maps, {}, rank);
    if (maps.empty() || (maps.size() > 1 && maps[0]->names_no_series() && rank(maps[0]) == rank(maps[1])))
      return nullptr;
    return maps.front();
  }

  /// Why an image that is offered cannot give the field, or nothing.
  static std::string obstacle_to(const BidsImage& image, const BidsImage& series) {
    if (!image.problem.empty()) return image.problem;
    try {
      if (lacks_magnitude(image)) {
        FieldFile::from_map(image.file, FslImage(series.file));
      } else if (!is_echo_planar(image)) {
        FieldMapFiles::open(image.file);
      }
    } catch (const InputError& error) {
      return error.what();
    }
    if (image.suffix() == "epi" && image.names_no_series() && !has_matrix_of(image, series))
      return "it has another matrix, and names no series; if it is meant for this one, say so in its IntendedFor";
    return {};
  }

  BidsScan scan_of(const Images& group) const {
    const BidsImage& first = *group.front();
    BidsScan scan{.name = shared_entities(group)};
    const Images offered = offered_to(group);
    Images used = group, maps, unused;
    for (const BidsImage* image : offered)
      (!obstacle_to(*image, first).empty() ? unused : is_echo_planar(*image) ? used : maps).push_back(image);
    const bool has_reversed =
        std::ranges::any_of(used, [&](const BidsImage* image) { return are_reversed(*image, first); });
    const BidsImage* map = has_reversed ? nullptr : best_map(maps, first);
    std::ranges::remove_copy(maps, std::back_inserter(unused), map);
    if (map != nullptr) scan.field_map = map->file, scan.has_magnitude = !lacks_magnitude(*map);
    scan.may_have_field = has_reversed || map != nullptr;
    for (const BidsImage* image : used) {
      (std::ranges::count(group, image) > 0 ? scan.series : scan.for_field).push_back(image->file);
      if (image->suffix() == "dwi" && companions_of(image->file, ".bval").empty()) {
        scan.warnings.push_back(
            fmt::format("{} has no .bval, which every _dwi needs, so it counts as b=0 and is left out of the output; "
                        "add its tables",
                        image->file.string()));
      }
    }
    for (const BidsImage* image : unused) {
      // With a field from elsewhere nothing is lost, and a map that names no series may be another scan's.
      if (scan.may_have_field && image->names_no_series()) continue;
      const std::string name = image->file.string(), obstacle = obstacle_to(*image, first);
      scan.warnings.push_back(
          has_reversed ? fmt::format("{} is not used, since the reversed images give the field", name)
          : map != nullptr
              ? fmt::format("{} is not used, since {} gives the field", name, map->file.string())
              : fmt::format(
                    "{} is not used, so susceptibility distortion stays: {}", name,
                    obstacle.empty()
                        ? "it is one of several maps that name no series; say in their IntendedFor which is meant"
                        : obstacle));
    }
    for (const BidsImage& image : images_) {
      const bool is_for_others = image.sidecar.intended_for && !image.sidecar.intended_for->empty();
      if (scan.may_have_field || image.session != session_ || image.suffix() != "epi" || is_for_others ||
          std::ranges::count(offered, &image) > 0)
        continue;
      scan.warnings.push_back(
          fmt::format("{} is not used, so susceptibility distortion stays: if it is meant for this scan, tie them by "
                      "IntendedFor or B0FieldSource",
                      image.file.string()));
    }
    warn_of_broken_ties(group, scan);
    return scan;
  }

  void warn_of_broken_ties(const Images& group, BidsScan& scan) const {
    const char* outcome = scan.may_have_field ? "" : ", so susceptibility distortion stays";
    for (const BidsImage* series : group) {
      for (const std::string& source : series->sidecar.field_sources) {
        const auto carries = [&](const BidsImage& image) {
          return std::ranges::count(image.sidecar.field_identifiers, source) > 0 &&
                 (&image != series || scan.may_have_field);
        };
        if (std::ranges::any_of(images_, carries)) continue;
        scan.warnings.push_back(
            fmt::format("{} has the B0FieldSource '{}', and no other image in dwi/ or fmap/ has that "
                        "B0FieldIdentifier{}; mend the sidecars",
                        series->file.string(), excerpt(source), outcome));
      }
    }
    for (const BidsImage& image : images_) {
      if (image.session != session_) continue;
      if (!image.problem.empty() && image.suffix() != "sbref") scan.warnings.push_back(image.problem);
      for (const Path named : image.sidecar.intended_for.value_or(std::vector<std::string>())) {
        const std::string stem = without_image_extension(named.filename());
        if (!stem.ends_with("_dwi") || std::ranges::count(images_, stem, &BidsImage::stem) > 0) continue;
        scan.warnings.push_back(fmt::format("the IntendedFor of {} names {}, which is not there{}; mend the sidecar",
                                            image.file.string(), excerpt(named.filename().string()), outcome));
      }
    }
  }

  void warn_if_unused(const BidsImage& series, std::vector<BidsScan>& scans) const {
    const auto uses = [&](const BidsScan& scan) {
      return std::ranges::count(scan.series, series.file) + std::ranges::count(scan.for_field, series.file) > 0;
    };
    if (std::ranges::any_of(scans, uses)) return;
    scans.front().warnings.push_back(
        fmt::format("{} is left out: it has too few weighted volumes to correct, or no .bval, and no series takes its "
                    "field from it",
                    series.file.string()));
  }

  Path session_;
  const std::vector<BidsImage>& images_;
  Images series_;
  Images others_;  // Maps that the scanner computed, and parts of complex images but the magnitude.
  std::map<const BidsImage*, int64_t> weighted_;  // How many weighted volumes each series has.
  int64_t most_weighted_ = 0;
  std::map<const BidsImage*, std::set<std::string>> fields_;  // Each series' field_of().
  std::map<const BidsImage*, const BidsImage*> maps_;         // Each series' map_of(), unless it has such a field.
  std::vector<Images> groups_;
};

}  // namespace

std::vector<BidsScan> scans_in(const Path& session, const std::vector<BidsImage>& images) {
  return SessionScans(session, images).scans();
}

}  // namespace twinvox
