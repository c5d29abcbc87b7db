#include "run/self_test.h"

#include "ct/probes.h"
#include "dwi/probes.h"
#include "registration/probes.h"

namespace twinvox {

std::vector<ProbeResult> self_test(Backend& backend) {
  std::vector<ProbeResult> results;
  for (const std::vector<Probe>& probes : {ct::probes(), registration_probes(), dwi_probes()}) {
    for (const Probe& probe : probes) results.push_back(run(probe, backend));
  }
  return results;
}

}  // namespace twinvox
