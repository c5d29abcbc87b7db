#include "apps/ct/output_options.h"

#include "core/text.h"
#include "io/image/dicom_output.h"
#include "io/image/rounding.h"

namespace twinvox::cli {

OptionGroup OutputOptions::group() {
  return {"Output",
          {{"-o, --output FILE", "Float32 image: .mha, .mhd, .nrrd, .nhdr, .nii, .nii.gz, .tif or .h5", output(path_),
            required | keeps_checkpoint},
           {"--preview FILE", "Also draw the three central slices as a PNG", output(preview_), keeps_checkpoint},
           {"--preview-window LOW,HIGH", "Values shown as black and white (default nearly the whole range)",
            numbers(window_, 2), keeps_checkpoint}}};
}

OptionGroup OutputOptions::volume_group() {
  using enum PixelType;
  OptionGroup all = group();
  all.options.front().help =
      "The volume: .mha, .mhd, .nrrd, .nhdr, .nii, .nii.gz, .tif or .h5; or a file a slice, such as slices/s_%04d.tif "
      "or ct/%04d.dcm";
  return all.add(
      {{"--type TYPE", "float32 (default), uint16, uint8 or int16 (default for DICOM)",
        choice(type_, {{"float32", float32}, {"uint16", uint16}, {"uint8", uint8}, {"int16", int16}}), added_later},
       {"--range LO,HI",
        "The values at the ends of an integer type (default nearly all of the volume's; int16 holds "
        "Hounsfield units as they are)",
        numbers(range_, 2, {-1e30, 1e30}), added_later | takes_fractions},
       {"--like-dicom FOLDER", "Give a DICOM output the patient and the study of this series", input(like_dicom_),
        added_later | not_empty}});
}

bool OutputOptions::is_dicom() const { return lower_case(path_.extension().string()) == ".dcm"; }

bool OutputOptions::finds_range(const ct::VolumeSettings& settings) const {
  return form_of_values(settings).finds_range;
}

OutputForm OutputOptions::form_of_values(const ct::VolumeSettings& settings) const {
  OutputForm form{{type()}, {.unit = settings.water ? "HU" : "1/mm"}};
  if (is_dicom() && bytes_of(type()) != 2)
    throw InputError("a DICOM CT image has 16 bits; give --type int16 or uint16, or leave it out");
  if (type() == PixelType::float32) {
    if (!range_.empty())
      throw InputError("--range is for integers; give --type uint16, uint8 or int16, or leave it out");
    return form;
  }
  if (range_.empty()) {
    form.meaning.rescale.emplace();
    form.finds_range = type() != PixelType::int16 || !settings.water;
    return form;
  }
  const Interval range{range_.front(), range_.back()};
  if (!(range.length() > std::max(1e-30, 1e-6 * range.largest_size())))
    throw InputError("--range takes a low and a clearly higher value, such as -0.01,0.08");
  form.meaning.rescale = rescale_for(range, type());
  return form;
}

std::shared_ptr<const DicomOutput> OutputOptions::dicom_output(Job& job, const ct::VolumeSettings& settings,
                                                               const ct::Scan& scan) const {
  Findings frame;
  scan.to_gantry(settings.position, frame);
  const std::string* position = std::get_if<std::string>(&frame.details["patient_position"]);
  if (position == nullptr) {
    job.findings.warn(
        "DICOM positions are a patient's, and this volume is in the scanner's frame, so a viewer's left, front and "
        "head will mean nothing; for a patient, give --patient-position");
  }
  if (!settings.water)
    job.findings.warn(
        "programs take a CT series for Hounsfield units, and this one holds attenuations; give --hounsfield");
  const auto series = std::make_shared<DicomOutput>(position == nullptr ? "" : *position);
  if (like_dicom_) job.add_inputs(series->join_study(*like_dicom_));
  return series;
}

FileSink& OutputOptions::open_volume(Job& job, double relative_l2, const ct::VolumeSettings& settings,
                                     const ct::Scan& scan) const {
  if (like_dicom_ && !is_dicom())
    throw InputError("--like-dicom is for a DICOM output, such as -o 'ct/%04d.dcm'; leave it out");
  OutputForm form = form_of_values(settings);
  form.meaning.is_for_imagej = settings.axial.value_or(settings.prefers_axial || scan.is_axial());
  if (is_dicom()) form.meaning.dicom = dicom_output(job, settings, scan);
  return open(job, relative_l2, form);
}

std::optional<Window> OutputOptions::window() const {
  if (window_.empty()) return std::nullopt;
  if (!preview_ || window_.size() != 2 || window_[0] >= window_[1])
    throw InputError("--preview-window takes a low and a higher value, and needs --preview");
  return Window{window_[0], window_[1]};
}

FileSink& OutputOptions::open(Job& job, double relative_l2, const OutputForm& form) const {
  const std::optional<Window> shown = window();
  FileSink& image = job.sink(path_, Tolerance{relative_l2}, form);
  if (SlicePattern::is_meant_by(path_) && !is_a_file_a_slice())
    job.findings.warn("{} is written as one file of that name; only .tif and .dcm have a file a slice", path_.string());
  if (!preview_) return image;
  check_preview_name(*preview_);
  job.outputs.push_back({*preview_});
  job.on_finish.emplace_back([&job, &image, path = *preview_, shown](Monitor&) {
    const Size3& size = image.grid().size;
    write_preview({job.staged(path), shown}, image.grid(), {size[0] / 2, size[1] / 2, size[2] / 2},
                  std::bind_front(&ImageWriter::read, &image.file()));
  });
  return image;
}

}  // namespace twinvox::cli
