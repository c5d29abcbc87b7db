#include "core/error.h"
#include "core/text.h"
#include "io/file/compound_file.h"
#include "io/scanner/scanner_files.h"

namespace twinvox {
namespace {

class TxrmFile {
 public:
  explicit TxrmFile(const Path& path) : file_(std::make_shared<CompoundFile>(path)), name_(path) {}

  bool has(const std::string& name) const { return file_->find(name) != nullptr; }

  /// The first of a stream, which may hold more.
  template <typename Stored>
  std::vector<double> numbers(const std::string& name, int64_t count) const {
    const CompoundStream& stream = require(name);
    if (stream.size < count * static_cast<int64_t>(sizeof(Stored)))
      throw InputError("{}: {} holds fewer than {}; export it again", name_, name, counted(count, "number"));
    std::vector<Stored> values(count);
    file_->read(stream, 0, std::as_writable_bytes(std::span(values)));
    if (!std::ranges::all_of(values, [](double value) { return std::abs(value) < 1e9; }))
      throw InputError("{}: {} holds a value that is no number, or far too large; export it again", name_, name);
    return {values.begin(), values.end()};
  }
  int64_t integer(const std::string& name) const { return std::llround(numbers<int32_t>(name, 1).front()); }
  int64_t integer_or(const std::string& name, int64_t fallback) const { return has(name) ? integer(name) : fallback; }
  std::vector<double> reals_or_zeros(const std::string& name, int64_t count) const {
    return has(name) ? numbers<float>(name, count) : std::vector<double>(count);
  }

  /// Without the stream that gives their type, the size of the first tells it.
  StoredImage images(const std::vector<std::string>& names, const std::string& type) const {
    StoredImage image{.path = file_->path(), .data_file = file_->path()};
    image.grid.size = {integer("ImageInfo/ImageWidth"), integer("ImageInfo/ImageHeight"), std::ssize(names)};
    check_grid(image.grid, name_);
    constexpr int64_t counts = 5, reals = 10;
    const int64_t pixels = image.grid.size[0] * image.grid.size[1];
    const int64_t code = integer_or(type, require(names.front()).size == 2 * pixels ? counts : reals);
    if (code != counts && code != reals)
      throw InputError("{}: {} is {}, and only 5 (uint16) and 10 (float32) are read; export it as one", name_, type,
                       code);
    image.type = code == counts ? PixelType::uint16 : PixelType::float32;
    std::vector<const CompoundStream*> streams;
    for (const std::string& name : names) {
      const CompoundStream* stream = streams.emplace_back(&require(name));
      if (stream->size != image.plane_bytes()) {
        throw InputError("{}: {} has {} bytes, and {} x {} {} pixels need {}; export it again", name_, name,
                         stream->size, image.grid.size[0], image.grid.size[1], name_of(image.type),
                         image.plane_bytes());
      }
    }
    image.fetch = [file = file_, streams](int64_t plane, int64_t offset, std::span<std::byte> bytes, const Path&) {
      file->read(*streams[plane], offset, bytes);
    };
    return image;
  }

 private:
  const CompoundStream& require(const std::string& name) const {
    if (const CompoundStream* stream = file_->find(name)) return *stream;
    throw InputError("{} has no {}, so it is damaged or no scan; copy or export it again", name_, name);
  }

  std::shared_ptr<const CompoundFile> file_;
  std::string name_;
};

int64_t count_zeiss_views(const TxrmFile& file, const std::string& name, Findings& findings) {
  const int64_t planned = file.integer("ImageInfo/NoOfImages");
  const int64_t taken = std::min(planned, file.integer_or("ImageInfo/ImagesTaken", planned));
  if (taken < 1 || taken > ct::max_views)
    throw InputError("{} claims {} images, and 1 to {} are possible; export it again", name, taken, ct::max_views);
  if (taken < planned) findings.warn("{} holds only {} of its {} images; the scan was cut short", name, taken, planned);
  return taken;
}

void add_zeiss_flats(const TxrmFile& file, RecordedScan& scan, Findings& findings) {
  std::vector<std::string> several;
  const auto next = [&] { return fmt::format("MultiReferenceData/Image{}", several.size() + 1); };
  while (file.has(next())) several.push_back(next());
  if (!several.empty()) {
    scan.flats = {{file.images(several, "MultiReferenceData/DataType")}};
    findings.note("Flats: the mean of {}", counted(std::ssize(several), "reference image"));
  } else if (file.has("ReferenceData/Image")) {
    scan.flats = {{file.images({"ReferenceData/Image"}, "ReferenceData/DataType")}};
  }
}

}  // namespace

RecordedScan open_zeiss_scan(const ProjectionsRequest& request, Findings& findings) {
  const std::string name = request.geometry.string();
  const TxrmFile file(request.geometry);
  if (const int64_t mode = file.integer_or("ImageInfo/AcquisitionMode", 0); mode != 0)
    throw InputError("{} holds no projections of a tomography (AcquisitionMode {}); give the scan's .txrm", name, mode);
  const int64_t count = count_zeiss_views(file, name, findings);
  std::vector<std::string> streams(count);
  for (int64_t at = 0; at < count; ++at) streams[at] = fmt::format("ImageData{}/Image{}", at / 100 + 1, at + 1);
  StoredImage views = file.images(streams, "ImageInfo/DataType");

  findings.note("Scanner: Zeiss");
  const bool has_source = file.reals_or_zeros("ImageInfo/StoRADistance", 1).front() != 0;
  const bool is_cone = file.integer_or("ImageInfo/XrayGeometry", has_source ? 1 : 0) == 1;
  if (!file.has("ImageInfo/XrayGeometry"))
    findings.warn("{} gives no XrayGeometry, so the beam is taken as {}", name, is_cone ? "a cone" : "parallel");
  const std::vector<double> none(count),
      angles = request.angles.empty() ? file.numbers<float>("ImageInfo/Angles", count) : none,
      sources = is_cone ? file.numbers<float>("ImageInfo/StoRADistance", count) : none,
      detectors = is_cone ? file.numbers<float>("ImageInfo/DtoRADistance", count) : none,
      right = file.reals_or_zeros("Alignment/X-Shifts", count), down = file.reals_or_zeros("Alignment/Y-Shifts", count);
  if (request.angles.empty()) check_angles(name, angles);
  const double at_axis = file.numbers<float>("ImageInfo/PixelSize", 1).front() / 1000;
  if (at_axis <= 0 || (is_cone && std::ranges::count(sources, 0) > 0))
    throw InputError("{}: PixelSize or StoRADistance is not above 0; export it again", name);
  const double own_pitch = at_axis * (is_cone ? 1 + std::abs(detectors.front() / sources.front()) : 1);
  views.grid = centred_grid(views.grid.size, {own_pitch, own_pitch, 1});
  const Vec3 pitch = request.spacing.value_or(views.grid.spacing);

  const double shift = file.reals_or_zeros("ReconSettings/CenterShift", 1).front();
  const double axis =
      recorded_axis(request, shift == 0 ? std::nullopt : std::optional(ct::middle_index(views.grid).x - shift),
                    views.grid.size[0], findings);
  if (axis != 0) findings.warn("the sign of CenterShift in {} is unconfirmed; calibration checks it", name);
  RecordedScan scan(ImageStack({views}));
  for (int64_t at = 0; at < count; ++at) {
    scan.geometry.views.emplace_back(ct::RtkView{.gantry = wrap(-angles[at], 360),
                                                 .sid = std::abs(sources[at]),
                                                 .sdd = std::abs(sources[at]) + std::abs(detectors[at]),
                                                 .offset_x = (right[at] - axis) * pitch.x,
                                                 .offset_y = down[at] * pitch.y});
  }
  scan.sense = -1;
  scan.is_centred = scan.is_axial = true;
  if (wants_recorded_flats(request)) add_zeiss_flats(file, scan, findings);
  warn_without_flats(request, scan, findings);
  return scan;
}

}  // namespace twinvox
