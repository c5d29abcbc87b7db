// twinvox._core: the C++ library as it is, for the package's own use. That holds every array for as long as a call uses
// its address.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <twinvox/ct.h>
#include <twinvox/dwi.h>
#include <twinvox/registration.h>

#include <algorithm>
#include <bit>

namespace nb = nanobind;
using namespace twinvox::v1;

namespace {

using Size = std::array<int64_t, 3>;
using Triple = std::array<double, 3>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
using Floats = nb::ndarray<nb::numpy, const float, nb::c_contig, nb::device::cpu>;

template <typename Value>
std::span<Value> span_at(uintptr_t address, size_t count) {
  return {std::bit_cast<Value*>(address), count};
}

/// Holds what a DLPack capsule describes.
struct Tensor {
  nb::ndarray<nb::ro> array;

  bool holds_consecutive_floats() const {
    int64_t stride = 1;
    for (size_t axis = array.ndim(); axis-- > 0; stride *= static_cast<int64_t>(array.shape(axis)))
      if (array.shape(axis) > 1 && array.stride(axis) != stride) return false;
    return array.dtype() == nb::dtype<float>();
  }
};

Image::Reader reader_of(nb::handle read) {
  return [read](int64_t plane, int64_t first_row, std::span<float> rows) {
    const nb::gil_scoped_acquire gil;
    const auto given = nb::cast<Floats>(read(plane, first_row, rows.size()), false);
    if (given.size() != rows.size()) throw InputError("a slice of an array has another size than its shape says");
    std::copy_n(given.data(), rows.size(), rows.begin());
  };
}

Output::Writer writer_of(nb::handle write) {
  return [write](const std::array<int64_t, 4>& first, const Size& size, std::span<const float> samples) {
    const nb::gil_scoped_acquire gil;
    write(first, size, Floats(samples.data(), {samples.size()}).cast(nb::rv_policy::copy));
  };
}

/// The library calls this on the caller's thread, which is the one that Python gives its signals.
RunOptions with_progress(const RunOptions& options, nb::handle show) {
  return options.with_progress([show](double share) {
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    show(share);
  });
}

/// Takes a card through all that comes before the work, and then through a little work.
void start_gpu(const RunOptions& options) {
  const Grid point;
  std::array<float, 1> voxel{1}, pixel{};
  const std::array views{View{.source_to_isocentre = 10}};
  const Projector projector(Geometry(views, point), point);
  projector.project(Image(point, voxel), Output(pixel), options);
}

void bind_running(nb::module_& module) {
  module.def("version", version);
  module.def("start_gpu", start_gpu, WithoutGil());
  nb::enum_<Backend>(module, "Backend")
      .value("auto", Backend::automatic)
      .value("cpu", Backend::cpu)
      .value("cuda", Backend::cuda);
  nb::class_<RunOptions>(module, "RunOptions")
      .def(nb::init())
      .def("with_backend", &RunOptions::with_backend)
      .def("with_device", &RunOptions::with_device)
      .def("with_threads", &RunOptions::with_threads)
      .def("with_memory", &RunOptions::with_memory)
      .def("with_gpu_memory", &RunOptions::with_gpu_memory)
      .def("with_checkpoints", &RunOptions::with_checkpoints)
      .def("with_progress", with_progress)
      .def("with_stream", [](const RunOptions& options, uintptr_t stream, bool waits) {
        return options.with_stream(std::bit_cast<void*>(stream), waits);
      });
  nb::class_<Fallback>(module, "Fallback")
      .def_ro("kind", &Fallback::kind)
      .def_ro("action", &Fallback::action)
      .def_ro("reason", &Fallback::reason);
  nb::class_<Report>(module, "Report")
      .def_prop_ro("backend", &Report::backend)
      .def_prop_ro("device", &Report::device)
      .def_prop_ro("fallbacks", &Report::fallbacks)
      .def_prop_ro("warnings", &Report::warnings)
      .def_prop_ro("fallback_warnings", &Report::fallback_warnings)
      .def_prop_ro("notes", &Report::notes)
      .def_prop_ro("figures", &Report::figures);
}

void bind_images(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def(nb::init<nb::ndarray<nb::ro>>(), nb::arg("capsule").noconvert(),
           nb::sig("def __init__(self, capsule: object) -> None"))
      .def_prop_ro("holds_consecutive_floats", &Tensor::holds_consecutive_floats)
      .def_prop_ro("address", [](const Tensor& tensor) { return std::bit_cast<uintptr_t>(tensor.array.data()); });
  nb::class_<Grid>(module, "Grid")
      .def(nb::init<Size, Triple, Triple, std::array<double, 9>>())
      .def_ro("size", &Grid::size)
      .def_ro("spacing", &Grid::spacing)
      .def_ro("origin", &Grid::origin)
      .def_ro("direction", &Grid::direction);
  nb::enum_<SampleType>(module, "SampleType")
      .value("float32", SampleType::float32)
      .value("float64", SampleType::float64)
      .value("uint8", SampleType::uint8)
      .value("int8", SampleType::int8)
      .value("uint16", SampleType::uint16)
      .value("int16", SampleType::int16)
      .value("uint32", SampleType::uint32)
      .value("int32", SampleType::int32)
      .value("uint64", SampleType::uint64)
      .value("int64", SampleType::int64);
  nb::class_<Image>(module, "Image")
      .def_static("on_host",
                  [](const Grid& grid, int64_t volumes, uintptr_t first, SampleType type,
                     const std::array<int64_t, 4>& strides) {
                    return Image(grid, volumes, std::bit_cast<const void*>(first), type, strides);
                  })
      .def_static("on_gpu", [](const Grid& grid, uintptr_t first, size_t count,
                               int device) { return Image::on_gpu(grid, span_at<const float>(first, count), device); })
      .def_static("of_reader", [](const Grid& grid, int64_t volumes, nb::handle read,
                                  SampleType type) { return Image(grid, volumes, reader_of(read), type); })
      .def("named", &Image::named)
      .def_prop_ro("grid", &Image::grid)
      .def_prop_ro("volumes", &Image::volumes)
      // Nothing but the package sees a result, so it may be written.
      .def(
          "samples",
          [](const Image& image) {
            return nb::ndarray<nb::numpy, float>(const_cast<float*>(image.samples().data()), {image.samples().size()});
          },
          nb::rv_policy::reference_internal);
  nb::class_<Output>(module, "Output")
      .def(nb::init())
      .def_static("on_host", [](uintptr_t first, size_t count) { return Output(span_at<float>(first, count)); })
      .def_static("of_labels", [](uintptr_t first, size_t count) { return Output(span_at<int32_t>(first, count)); })
      .def_static("on_gpu", [](uintptr_t first, size_t count,
                               int device) { return Output::on_gpu(span_at<float>(first, count), device); })
      .def_static("of_writer", [](nb::handle write) { return Output(writer_of(write)); });
  nb::class_<Options>(module, "Options")
      .def(nb::init())
      .def("with_text", nb::overload_cast<const std::string&, const std::string&>(&Options::with, nb::const_))
      .def("with_image", nb::overload_cast<const std::string&, const Image&>(&Options::with, nb::const_))
      .def_static("help", &Options::help);
}

void bind_ct(nb::module_& module) {
  using Vectors = std::vector<std::array<double, 12>>;
  nb::enum_<PatientPosition>(module, "PatientPosition")
      .value("HFS", PatientPosition::hfs)
      .value("HFP", PatientPosition::hfp)
      .value("FFS", PatientPosition::ffs)
      .value("FFP", PatientPosition::ffp);
  nb::class_<Geometry>(module, "Geometry")
      .def_static("circular",
                  [](const Grid& detector, const Options& orbit, const std::vector<double>& angles) {
                    return Geometry::circular(detector, orbit, angles);
                  })
      .def_static("from_vectors",
                  [](const Vectors& vectors, int64_t columns, int64_t rows, bool is_parallel) {
                    return Geometry::from_vectors(vectors, columns, rows, is_parallel);
                  })
      .def_static("from_rtk", &Geometry::from_rtk, WithoutGil())
      .def_static("from_state", [](const std::vector<double>& state) { return Geometry::from_state(state); })
      .def("state", &Geometry::state)
      .def_prop_ro("detector", &Geometry::detector)
      .def_prop_ro("is_parallel", &Geometry::is_parallel)
      .def("vectors", &Geometry::vectors)
      .def("volume_grid", &Geometry::volume_grid, WithoutGil())
      .def("subset", [](const Geometry& geometry, const std::vector<int64_t>& views) { return geometry.subset(views); })
      .def("with_detector", &Geometry::with_detector)
      .def("with_patient_position", &Geometry::with_patient_position);
  nb::class_<Scan>(module, "Scan")
      .def(nb::init<const Image&, const Geometry&, const Options&>())
      .def_static("read", &Scan::read, WithoutGil())
      .def("geometry", &Scan::geometry, WithoutGil())
      .def("with_geometry", &Scan::with_geometry)
      .def("with_corrections", &Scan::with_corrections)
      .def("line_integrals", &Scan::line_integrals, WithoutGil());
  nb::class_<Calibration>(module, "Calibration")
      .def_prop_ro("geometry", &Calibration::geometry)
      .def_prop_ro("report", &Calibration::report);
  module.def("calibrate", calibrate, WithoutGil());
  module.def("fdk", fdk, WithoutGil());
  module.def("sart", sart, WithoutGil());
  module.def("cg", cg, WithoutGil());
  module.def("mbir", mbir, WithoutGil());
  nb::enum_<ProjectorModel>(module, "ProjectorModel")
      .value("joseph", ProjectorModel::joseph)
      .value("footprint", ProjectorModel::footprint);
  nb::class_<Projector>(module, "Projector")
      .def(nb::init<const Geometry&, const Grid&, ProjectorModel>())
      .def("project", &Projector::project, WithoutGil())
      .def("backproject", &Projector::backproject, WithoutGil());
}

void bind_dwi(nb::module_& module) {
  using AllSeries = std::vector<Acquisition>;
  nb::class_<Acquisition>(module, "Acquisition")
      .def(nb::init<const Image&, const std::string&, double>())
      .def("with_gradients",
           [](const Acquisition& series, const std::vector<double>& b_values, const std::vector<Triple>& vectors) {
             return series.with_gradients(b_values, vectors);
           })
      .def("with_slice_axis", &Acquisition::with_slice_axis)
      .def("with_slice_times",
           [](const Acquisition& series, const std::vector<double>& times) { return series.with_slice_times(times); });
  nb::class_<TopupResult>(module, "TopupResult")
      .def(nb::init())
      .def_prop_ro("report", &TopupResult::report)
      .def_prop_ro("field", &TopupResult::field)
      .def_prop_ro("corrected", &TopupResult::corrected)
      .def_prop_ro("movements", &TopupResult::movements);
  nb::class_<Outlier>(module, "Outlier").def_ro("volume", &Outlier::volume).def_ro("slice", &Outlier::slice);
  nb::class_<EddyResult>(module, "EddyResult")
      .def_prop_ro("report", &EddyResult::report)
      .def_prop_ro("corrected", &EddyResult::corrected)
      .def_prop_ro("b_values", &EddyResult::b_values)
      .def_prop_ro("rotated_gradients", &EddyResult::rotated_gradients)
      .def_prop_ro("movements", &EddyResult::movements)
      .def_prop_ro("outliers", &EddyResult::outliers)
      .def_prop_ro("mask", &EddyResult::mask)
      .def_prop_ro("field", &EddyResult::field)
      .def_prop_ro("contrast_maps", &EddyResult::contrast_maps)
      .def_prop_ro("residuals", &EddyResult::residuals)
      .def_prop_ro("maps", &EddyResult::maps);
  module.def(
      "topup",
      [](const AllSeries& series, const Options& options, const RunOptions& run) {
        return topup(series, options, run);
      },
      WithoutGil());
  module.def(
      "applytopup",
      [](const AllSeries& series, const TopupResult& field, const Output& corrected, const Options& options,
         const RunOptions& run) { return applytopup(series, field, corrected, options, run); },
      WithoutGil());
  module.def(
      "eddy",
      [](const AllSeries& series, const Options& options, const TopupResult& field, const RunOptions& run) {
        return eddy(series, options, field, run);
      },
      WithoutGil());
  module.def(
      "dwi",
      [](const AllSeries& series, const Options& options, const Options& for_eddy, const Options& for_topup,
         const RunOptions& run) { return dwi(series, options, for_eddy, for_topup, run); },
      WithoutGil());
}

void bind_dwi_steps(nb::module_& module) {
  using Values = const std::vector<double>&;
  nb::class_<StepResult>(module, "StepResult")
      .def_prop_ro("report", &StepResult::report)
      .def_prop_ro("images", &StepResult::images);
  for (const auto& [name, step] : {std::pair("denoise", &denoise), std::pair("tensor", &tensor)}) {
    module.def(
        name,
        [step = step](const Image& series, Values b_values, const std::vector<Triple>& vectors, const Options& options,
                      const RunOptions& run) { return step(series, b_values, vectors, options, run); },
        WithoutGil());
  }
  module.def("degibbs", degibbs, WithoutGil());
  module.def(
      "biasfield",
      [](const Image& image, Values b_values, const Options& options, const RunOptions& run) {
        return biasfield(image, b_values, options, run);
      },
      WithoutGil());
  module.def(
      "fieldmap",
      [](const Image& map, const Options& options, const std::vector<Acquisition>& series, const RunOptions& run) {
        return fieldmap(map, options, series.empty() ? nullptr : series.data(), run);
      },
      WithoutGil());
}

void bind_registration(nb::module_& module) {
  nb::class_<Transform>(module, "Transform")
      .def(nb::init())
      .def(nb::init<const std::array<double, 12>&>())
      .def_static("from_field", &Transform::from_field, WithoutGil())
      .def("then", &Transform::then)
      .def("inverse", &Transform::inverse)
      .def_prop_ro("matrix", &Transform::matrix);
  nb::class_<Registration>(module, "Registration")
      .def_prop_ro("report", &Registration::report)
      .def_prop_ro("field", &Registration::field)
      .def_prop_ro("transforms", &Registration::transforms);
  module.def(
      "move_points",
      [](const Transform& transform, uintptr_t address, size_t count, const RunOptions& run) {
        return move_points(transform, span_at<Triple>(address, count), run);
      },
      WithoutGil());
  module.def("displacement_field", displacement_field, WithoutGil());
  module.def("jacobian", jacobian, WithoutGil());
  module.def(
      "fill_contours",
      [](const std::vector<std::vector<Triple>>& contours, const Grid& grid, const Transform& transform,
         const Output& mask, const RunOptions& run) { return fill_contours(contours, grid, transform, mask, run); },
      WithoutGil());
  module.def("register_images", register_images, WithoutGil());
  module.def(
      "resample",
      [](const Image& image, const Grid& grid, const std::vector<Transform>& transforms, const Output& result,
         const Options& options,
         const RunOptions& run) { return resample(image, grid, transforms, result, options, run); },
      WithoutGil());
}

}  // namespace

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param): nanobind declares it.
  // At exit a notebook's objects are often still alive, which is no leak.
  nb::set_leak_warnings(false);
  const nb::exception<InputError> input_error(module, "InputError", PyExc_ValueError);
  const nb::exception<BackendError> backend_error(module, "BackendError", PyExc_RuntimeError);
  bind_running(module);
  bind_images(module);
  bind_ct(module);
  bind_dwi(module);
  bind_dwi_steps(module);
  bind_registration(module);
}
