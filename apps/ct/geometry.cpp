#include "apps/cli/command.h"
#include "apps/ct/rtk_options.h"
#include "core/error.h"
#include "io/scanner/geometry_xml.h"
#include "run/interrupts.h"

namespace twinvox {
namespace {

ExitCode write_geometry(const Arguments& arguments) {
  const auto value = [&](const char* name, double fallback = 0) {
    return arguments.number(name, {-1e9, 1e9}).value_or(fallback);
  };
  const ct::RtkView first{.gantry = value("first_angle"),
                          .out_of_plane = value("out_angle"),
                          .in_plane = value("in_angle"),
                          .sid = value("sid", 1000),
                          .sdd = value("sdd", 1536),
                          .source_x = value("source_x"),
                          .source_y = value("source_y"),
                          .offset_x = value("proj_iso_x"),
                          .offset_y = value("proj_iso_y")};
  const int64_t views = *arguments.integer("nproj", {1, ct::max_views});
  check_writable(arguments.text("output"));
  ct::Geometry geometry = ct::circular_geometry(first, views, value("arc", 360));
  geometry.cylinder_radius = value("rad_cyl");
  const std::string text = geometry_xml(geometry);
  const auto held = hold_interrupts();
  write_atomically(arguments.text("output"), text);
  return ExitCode::done;
}

}  // namespace

Command geometry_command() {
  return {.name = "geometry",
          .summary = "Write the geometry of a circular scan, like rtksimulatedgeometry.",
          .example = "twinvox geometry -n 360 --sid 1000 --sdd 1500 --proj_iso_x 120 -o geometry.xml",
          .groups = {{"Geometry",
                      {{"output", "FILE", "RTK geometry XML", 'o', true},
                       {"nproj", "N", "Number of views", 'n', true},
                       {"first_angle", "DEGREES", "Gantry angle of the first view (default 0)", 'f'},
                       {"arc", "DEGREES", "Arc that the views share, its end left out (default 360)", 'a'},
                       {"sid", "MM", "Source to isocentre (default 1000)"},
                       {"sdd", "MM", "Source to detector (default 1536); 0 for a parallel beam"},
                       {"proj_iso_x", "MM", "Offset of the detector along its rows"},
                       {"proj_iso_y", "MM", "Offset of the detector along the axis"},
                       {"source_x", "MM", "Offset of the source along the rows"},
                       {"source_y", "MM", "Offset of the source along the axis"},
                       {"out_angle", "DEGREES", "Tilt out of the plane of the orbit"},
                       {"in_angle", "DEGREES", "Roll about the central ray"},
                       {"rad_cyl", "MM", "Radius of a cylindrical detector (default 0, flat)"},
                       config_option(),
                       {"quiet", "", "Accepted; this command prints nothing"}}}},
          .run = write_geometry};
}

}  // namespace twinvox
