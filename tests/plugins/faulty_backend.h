#pragma once

#include <functional>
#include <memory>
#include <string>

#include "backend/plugin.h"

// TWINVOX_TEST_FAULT is a list of WHAT@DEVICE:WHEN, separated by blanks. WHEN is "open", "check" for the known-answer
// check, or the number of a backend call after that, counted from 0. WHAT is a kind of fault, a way to die, or
// "slow", which delays the call by 0.3 s.

namespace twinvox::test {

/// Does whatever the variable asks for on this device at this moment, and passes what it does not know to `other`.
void provoke(int device, const std::string& when, const std::function<void(const std::string& what)>& other);

/// Passes every call to `inner`, after provoking. Besides what `other` knows, "wrong" spoils all later results.
std::unique_ptr<Backend> make_faulty(std::unique_ptr<Backend> inner, int device,
                                     std::function<void(const std::string&)> other);

}  // namespace twinvox::test
