#include "run/supervisor/messages.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cstring>
#include <nlohmann/json.hpp>

namespace twinvox {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Range, begin, end)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Memory, host, device)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GpuBudget, host_bytes, gpu_bytes, sharers, frequent_checkpoints)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CardAddress, plugin, device)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Fault, kind, stage, cause, remedy)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PluginInfo, runtime_version, architectures)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProbeResult, operation, difference, tolerance)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceInfo, index, name, uuid, capability_major, capability_minor, multiprocessors,
                                   clock_khz, total_bytes, compute_mode, watchdog)

namespace message {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Start, purpose, plugin, device, threads)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Assign, workspace, units, budget, partners, threads)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Pulse, stage, advanced)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Loaded, plugin, driver_version)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Listed, devices, chosen)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Ready, free_bytes, seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Tested, results)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Said, text, is_warning)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Shrank, fault, device)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Finished, units, device)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Spent, stage_seconds, peak, complete)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Failed, fault, card)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Aborted, text, is_input_error)
}  // namespace message

namespace {

// A frame is its length and then CBOR, which unlike JSON carries any file name and any number.
using Length = std::uint32_t;

template <size_t Index = 0>
Message decoded(size_t index, const nlohmann::json& body) {
  if constexpr (Index + 1 < std::variant_size_v<Message>) {
    if (index != Index) return decoded<Index + 1>(index, body);
  }
  return body.get<std::variant_alternative_t<Index, Message>>();
}

}  // namespace

Channel::~Channel() { close(descriptor_); }

void Channel::send(const Message& message) {
  std::string frame(sizeof(Length), '\0');
  nlohmann::json::to_cbor({message.index(), std::visit([](const auto& body) { return nlohmann::json(body); }, message)},
                          frame);
  const auto length = static_cast<Length>(frame.size());
  std::memcpy(frame.data(), &length, sizeof(length));
  const std::scoped_lock lock(sending_);
  for (std::string_view rest = frame; !rest.empty();) {
    const ssize_t sent = ::send(descriptor_, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
}

std::optional<Message> Channel::receive(bool wait) {
  while (!closed_) {
    Length length = 0;
    if (received_.size() >= sizeof(length)) std::memcpy(&length, received_.data(), sizeof(length));
    if (length > 0 && received_.size() >= length) {
      const auto frame = nlohmann::json::from_cbor(received_.begin() + sizeof(length), received_.begin() + length);
      received_.erase(0, length);
      return decoded(frame.at(0), frame.at(1));
    }
    std::array<char, 4096> bytes{};
    const ssize_t count = recv(descriptor_, bytes.data(), bytes.size(), wait ? 0 : MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) break;
    closed_ = count == 0 || (count < 0 && errno != EINTR);
    received_.append(bytes.data(), std::max<ssize_t>(count, 0));
  }
  return std::nullopt;
}

}  // namespace twinvox
