#include <fmt/format.h>

#include <algorithm>

#include "apps/cli/reference.h"

namespace twinvox::cli {
namespace {

std::string value_after_name(const Option& option) {
  return option.value.empty() ? "" : option.value_optional ? "[=" + option.value + "]" : " " + option.value;
}

std::string hyphenated(const std::string& name) { return with_escapes(name, {{' ', "-"}}); }

std::string markdown_text(const std::string& text) {
  return with_escapes(text, {{'\\', "\\\\"},
                             {'|', "\\|"},
                             {'*', "\\*"},
                             {'_', "\\_"},
                             {'`', "\\`"},
                             {'<', "\\<"},
                             {'[', "\\["},
                             {'$', "\\$"},
                             {'\n', " "}});
}

std::string markdown_table(const OptionGroup& group) {
  std::string table = fmt::format("\n| {} | |\n|---|---|\n", markdown_text(group.title));
  for (const Option& option : group.options) {
    table += fmt::format("| {}`--{}{}` | {} |\n", option.letter == 0 ? "" : fmt::format("`-{}`, ", option.letter),
                         option.name, with_escapes(value_after_name(option), {{'|', "\\|"}}),
                         markdown_text(option.meaning()));
  }
  return table;
}

/// Each line starts with an empty glyph, or a leading dot would make it a request.
std::string roff_text(const std::string& text) {
  std::string escaped = with_escapes(text, {{'\\', "\\e"},
                                            {'-', "\\-"},
                                            {'\'', "\\(aq"},
                                            {'"', "\\(dq"},
                                            {'`', "\\(ga"},
                                            {'^', "\\(ha"},
                                            {'~', "\\(ti"},
                                            {'\n', "\n\\&"}});
  return "\\&" + escaped;
}

std::string roff_heading(const std::string& page, const std::string& summary, const std::string& synopsis) {
  std::string title = page;
  std::ranges::transform(title, title.begin(), [](char letter) { return static_cast<char>(std::toupper(letter)); });
  return fmt::format(
      ".\\\" -*- coding: utf-8 -*-\n.TH {} 1 \"\" \"twinvox {}\" \"User Commands\"\n.nh\n.ad l\n"
      ".SH NAME\n{} \\- {}\n.SH SYNOPSIS\n{}\n",
      title, TWINVOX_VERSION, page, roff_text(summary), roff_text(synopsis));
}

std::string roff_item(const std::string& term, const std::string& rest, const std::string& meaning) {
  return fmt::format(".TP\n\\fB{}\\fI{}\\fR\n{}\n", roff_text(term), roff_text(rest), roff_text(meaning));
}

std::string command_page(const Command& command) {
  std::string page = roff_heading("twinvox-" + hyphenated(command.name), command.summary, command.usage());
  page += fmt::format(".SH EXAMPLE\n.EX\n{}\n.EE\n.SH OPTIONS\n", roff_text(command.example));
  for (const OptionGroup& group : command.groups) {
    page += fmt::format(".SS \"{}\"\n", roff_text(group.title));
    for (const Option& option : group.options) {
      page += roff_item((option.letter == 0 ? "--" : fmt::format("-{}, --", option.letter)) + option.name,
                        value_after_name(option), option.meaning());
    }
  }
  return page + ".SH SEE ALSO\n.BR twinvox (1)\n";
}

std::string program_page(const std::vector<Command>& table) {
  std::string page =
      roff_heading("twinvox", "volume processing with the same answer on CPU and GPU", "twinvox COMMAND [OPTIONS]");
  page += ".SH COMMANDS\n";
  for (const Command& command : table) {
    page +=
        roff_item(command.name, "", fmt::format("{} See twinvox-{}(1).", command.summary, hyphenated(command.name)));
  }
  page += ".SH EXIT STATUS\n";
  for (int code = 0; const char* meaning : {"Done", "A comparison failed", "Bad usage or input",
                                            "The demanded backend is unusable", "Any other failure"}) {
    page += roff_item(std::to_string(code++), "", meaning);
  }
  return page + ".SH ENVIRONMENT\n" +
         roff_item("FSLOUTPUTTYPE", "", "The format of diffusion images (default NIFTI_GZ)") +
         roff_item("OMP_NUM_THREADS", "", "The default of --threads") +
         roff_item("TWINVOX_PLUGIN_PATH", "", "Files and folders of CUDA plug-ins, in place of the installed ones") +
         ".SH SEE ALSO\nThe manual, in share/doc/twinvox under the prefix of the installation.\n";
}

}  // namespace

std::string markdown_reference(const std::vector<Command>& table) {
  std::string page =
      "# Commands\n\n`scripts/reference.sh` generates this page from the declarations in `apps/`; edit those.\n\n"
      "| Command | |\n|---|---|\n";
  for (const Command& command : table) {
    page +=
        fmt::format("| [`{}`](#{}) | {} |\n", command.name, hyphenated(command.name), markdown_text(command.summary));
  }
  CommonOptions common;
  const OptionGroup computing = run_group(common), general = general_group(common);
  const auto is_same = [](const OptionGroup& a, const OptionGroup& b) {
    return std::ranges::equal(a.options, b.options, {}, &Option::help, &Option::help);
  };
  page += "\n## Shared options\n\nEvery command takes the first table, and those that say so the second.\n" +
          markdown_table(general) + markdown_table(computing);
  for (const Command& command : table) {
    page += fmt::format("\n## {0}\n\n{1}\n\nUsage: `{2}`\n\n```sh\n{3}\n```\n", command.name,
                        markdown_text(command.summary), command.usage(), command.example);
    for (const OptionGroup& group : command.groups) {
      if (is_same(group, general)) continue;
      page += is_same(group, computing) ? "\nIt also takes the [shared options](#shared-options) for running.\n"
                                        : markdown_table(group);
    }
  }
  return page;
}

std::map<std::string, std::string> man_pages(const std::vector<Command>& table) {
  std::map<std::string, std::string> pages{{"twinvox.1", program_page(table)}};
  for (const Command& command : table) pages["twinvox-" + hyphenated(command.name) + ".1"] = command_page(command);
  return pages;
}

}  // namespace twinvox::cli
