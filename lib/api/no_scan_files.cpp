// Takes the place of scan_files.cpp in a build that lacks the libraries of the readers.

#include "api/scan.h"

namespace twinvox::v1 {
namespace {

[[noreturn]] void refuse_scan_files() {
  refuse(
      "this build of twinvox reads no scanners' files, since libtiff, HDF5, libgsf, niftilib, ISA-L or nlohmann-json "
      "was missing. Install a wheel from scripts/wheel.sh, or build again with those; or read the views yourself, and "
      "give them as "
      "an array");
}

}  // namespace

const Source& open_scan_files(Call& /*call*/, const ProjectionsRequest& /*request*/, ct::ScanSettings& /*settings*/) {
  refuse_scan_files();
}

bool describes_scan(const Path& /*path*/) { refuse_scan_files(); }

}  // namespace twinvox::v1
