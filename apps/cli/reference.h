#pragma once

#include <map>
#include <string>

#include "apps/cli/command.h"

// Everything that is generated from the declarations of the commands.

namespace twinvox::cli {

std::string markdown_reference(const std::vector<Command>& table);
/// By file name: a page for the program, and one for each command.
std::map<std::string, std::string> man_pages(const std::vector<Command>& table);

std::string bash_completion(const std::vector<Command>& table);
std::string zsh_completion(const std::vector<Command>& table);

/// The text, with each of some characters replaced.
std::string with_escapes(std::string_view text, const std::map<char, std::string>& escapes);

}  // namespace twinvox::cli
