#pragma once

#include "dwi/topup/settings.h"
#include "jobs/dwi_jobs.h"
#include "jobs/dwi_session.h"

namespace twinvox {

struct DwiRequest {
  DwiSession session;
  std::string mask;   ///< Empty if one is to be made.
  std::string field;  ///< A map that the user gives, or empty.
  TopupSettings topup;
  EddyRequest eddy;  ///< Of its inputs only the names of the tables count, in messages.
  std::string mask_base, field_base;
  std::vector<Path> other_inputs;
};

/// The tables with which eddy would do the same. They follow the base name of the outputs.
inline constexpr const char *encodings_suffix = ".acqp.txt", *index_suffix = ".index.txt",
                            *slspec_suffix = ".slspec.txt";

/// The intent name in the header of the field that dwi writes.
inline constexpr const char* dwi_field_name = "twinvox dwi";

std::unique_ptr<Job> make_job(DwiRequest request);

}  // namespace twinvox
