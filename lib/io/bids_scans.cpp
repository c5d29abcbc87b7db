#include "io/bids_scans.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "io/fsl_image.h"
#include "io/scan_tables.h"

namespace twinvox {
namespace {

using Images = std::vector<const BidsImage*>;

bool share_a_name(const std::vector<std::string>& a, const std::vector<std::string>& b) {
  return std::ranges::find_first_of(a, b) != a.end();
}

bool has_matrix_of(const BidsImage& image, const BidsImage& other) {
  const Lattice own = FslImage(image.file).lattice(), wanted = FslImage(other.file).lattice();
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
      if (image.suffix() == "dwi" && !image.is_derived())
        (image.is_magnitude() ? series_ : other_parts_).push_back(&image);
    }
    // A series of a few volumes only serves another's field, and must not become a scan of its own.
    std::vector<int64_t> counts(series_.size());
    std::ranges::transform(series_, counts.begin(), [](const BidsImage* series) { return weighted_volumes(*series); });
    for (size_t k = 0; k < series_.size(); ++k) {
      if (counts[k] < std::min(std::ranges::max(counts), fewest_kept_directions)) short_series_.insert(series_[k]);
    }
    group_series();
  }

  std::vector<BidsScan> scans() const {
    std::vector<BidsScan> scans;
    for (const Images& group : groups_) scans.push_back(scan_of(group));
    // Groups that differ in what their names do not show are named after their first series.
    const std::vector<BidsScan> named = scans;
    for (size_t k = 0; k < scans.size(); ++k) {
      if (std::ranges::count(named, named[k].name, &BidsScan::name) > 1)
        scans[k].name = shared_entities({groups_[k].front()});
    }
    for (const BidsImage* series : short_series_) warn_if_unused(*series, scans);
    for (const BidsImage* part : other_parts_) {
      if (part->entity("part") != "real" || has_magnitude(*part)) continue;
      scans.push_back({.name = shared_entities({part}),
                       .problem = fmt::format("{} holds the real part of a series, and there is no part-mag image; "
                                              "make one from the real and the imaginary part",
                                              part->file.string())});
    }
    if (scans.empty() && !other_parts_.empty()) {
      scans.push_back({.name = shared_entities(other_parts_),
                       .problem = fmt::format("{} is no magnitude image, and there is none; add it",
                                              other_parts_.front()->file.string())});
    }
    return scans;
  }

 private:
  bool has_magnitude(const BidsImage& part) const {
    return std::ranges::any_of(series_, [&](const BidsImage* series) {
      return std::ranges::all_of(std::array{"acq", "dir", "run"},
                                 [&](const char* key) { return series->entity(key) == part.entity(key); });
    });
  }

  bool is_tied(const BidsImage& image, const BidsImage& series) const {
    if (&image == &series || !image.is_magnitude() || image.is_derived()) return false;
    if (share_a_name(image.sidecar.field_identifiers, sources_of(series))) return true;
    const bool is_source_known = std::ranges::any_of(images_, [&](const BidsImage& other) {
      return share_a_name(other.sidecar.field_identifiers, series.sidecar.field_sources);
    });
    return !is_source_known && image.is_intended_for(series);
  }

  /// What tells one field from another: its identifiers, or else the reversed images that are intended for the series.
  /// Two that differ only in dir- are one pair.
  std::set<std::string> field_of(const BidsImage& series) const {
    std::set<std::string> field(sources_of(series).begin(), sources_of(series).end());
    if (!field.empty()) return field;
    for (const BidsImage& image : images_) {
      if (image.suffix() == "epi" && is_tied(image, series))
        field.insert(fmt::format("{} {} {}", image.entity("ses"), image.entity("acq"), image.entity("run")));
    }
    return field;
  }

  bool may_join(const BidsImage& a, const BidsImage& b) const {
    return a.sidecar.multipart == b.sidecar.multipart && !are_versions(a, b) &&
           FslImage(a.file).has_grid_of(FslImage(b.file));
  }

  void group_series() {
    // Those that name their field go first, so that a reversed series that names none finds them.
    Images order = series_;
    std::ranges::stable_sort(order, {}, [&](const BidsImage* series) {
      return std::pair(short_series_.contains(series), field_of(*series).empty());
    });
    for (const BidsImage* series : order) {
      const auto only_group = [&](auto is_wanted) {
        const auto fits = [&](const Images& group) {
          return may_join(*series, *group.front()) && is_wanted(*group.front());
        };
        return std::ranges::count_if(groups_, fits) == 1 ? std::ranges::find_if(groups_, fits) : groups_.end();
      };
      const std::set<std::string> field = field_of(*series);
      auto group = only_group([&](const BidsImage& first) { return field_of(first) == field; });
      if (group == groups_.end() && field.empty())
        group = only_group([&](const BidsImage& first) { return are_reversed(first, *series); });
      if (group != groups_.end()) {
        group->push_back(series);
      } else if (!short_series_.contains(series)) {
        groups_.push_back({series});
      }
    }
    for (Images& group : groups_) std::ranges::sort(group);
    std::ranges::sort(groups_);
  }

  /// What is tied to a series of the group. Failing that, the reversed images and series that are tied to nothing.
  Images offered_to(const Images& group) const {
    const BidsImage& first = *group.front();
    Images tied, untied;
    for (const BidsImage& image : images_) {
      if (std::ranges::count(group, &image) > 0) continue;
      if (std::ranges::any_of(group, [&](const BidsImage* series) { return is_tied(image, *series); })) {
        tied.push_back(&image);
      } else if (image.session == session_ && image.names_no_series() && image.is_magnitude() &&
                 image.suffix() != "sbref") {
        untied.push_back(&image);
      }
    }
    const bool reverses_itself =
        std::ranges::any_of(group, [&](const BidsImage* series) { return are_reversed(first, *series); });
    const bool is_served = reverses_itself || !field_of(first).empty();
    std::erase_if(untied, [&](const BidsImage* image) {
      if (image->suffix() == "epi") return !field_of(first).empty() || (is_served && !has_matrix_of(*image, first));
      if (image->suffix() != "dwi") return false;
      return is_served || image->is_derived() || !are_reversed(*image, first) || !field_of(*image).empty();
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

  /// Why an image that is offered cannot give the field, or nothing.
  static std::string obstacle_to(const BidsImage& image, const BidsImage& series) {
    if (!image.problem.empty()) return image.problem;
    if (image.suffix() == "fieldmap") return "give it to 'twinvox dwi' with --field-in, for this session alone";
    if (image.suffix().starts_with("phase"))
      return "make a field in Hz from it, and give that to 'twinvox dwi' with --field-in";
    if (image.suffix() == "epi" && image.names_no_series() && !has_matrix_of(image, series))
      return "it has another matrix, and names no series; if it is meant for this one, say so in its IntendedFor";
    return {};
  }

  BidsScan scan_of(const Images& group) const {
    const BidsImage& first = *group.front();
    BidsScan scan{.name = shared_entities(group)};
    const Images offered = offered_to(group);
    Images used = group, unused;
    for (const BidsImage* image : offered) (obstacle_to(*image, first).empty() ? used : unused).push_back(image);
    scan.may_have_field =
        std::ranges::any_of(used, [&](const BidsImage* image) { return are_reversed(*image, first); });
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
      scan.warnings.push_back(
          scan.may_have_field
              ? fmt::format("{} is not used, since the reversed images give the field", image->file.string())
              : fmt::format("{} is not used, so susceptibility distortion stays: {}", image->file.string(),
                            obstacle_to(*image, first)));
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
  Images series_, other_parts_;
  std::set<const BidsImage*> short_series_;
  std::vector<Images> groups_;
};

}  // namespace

std::vector<BidsScan> scans_in(const Path& session, const std::vector<BidsImage>& images) {
  return SessionScans(session, images).scans();
}

}  // namespace twinvox
