#include "compare/reports.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <pugixml.hpp>
#include <sstream>

#include "io/file/json.h"

namespace twinvox {
namespace {

constexpr int format_version = 1;

Json or_null(const std::optional<double>& value) { return value ? Json(*value) : Json(); }

Json fields_of(const Comparison& comparison) {
  const Tolerance& limit = comparison.tolerance;
  Json fields{{"name", comparison.name},
              {"passed", comparison.passed()},
              {"failures", comparison.failures},
              {"shape", comparison.shape},
              {"tolerance",
               {{"relative_l2", or_null(limit.relative_l2)},
                {"max_absolute", or_null(limit.max_absolute)},
                {"min_psnr", or_null(limit.min_psnr)},
                {"rms", or_null(limit.rms)}}}};
  if (const std::optional<Difference>& difference = comparison.difference) {
    fields.update({{"compared", difference->finite_pairs},
                   {"relative_l2", difference->relative_l2()},
                   {"rms", difference->rms()},
                   {"max_absolute", difference->largest},
                   {"max_absolute_at", comparison.largest_at},
                   {"psnr", difference->psnr()},
                   {"non_finite", {difference->non_finite_references, difference->non_finite_values}}});
  }
  return fields;
}

/// XML has no way to write control characters or bytes that are not UTF-8, which a file's name may hold.
std::string fit_for_xml(const std::string& text) {
  std::string mended = valid_utf8(text);
  std::ranges::replace_if(mended, [](unsigned char letter) { return letter < ' ' && letter != '\n'; }, '?');
  return mended;
}

}  // namespace

bool Verification::passed() const { return std::ranges::all_of(outputs, &Comparison::passed); }

std::string text_of(const Comparison& comparison) {
  std::string text = fmt::format("{} {}\n", comparison.passed() ? "PASS" : "FAIL", comparison.name);
  if (!comparison.shape.empty()) text += fmt::format("  {}\n", comparison.shape);
  if (const std::optional<Difference>& difference = comparison.difference) {
    const auto limit = [](const std::optional<double>& value) {
      return value ? fmt::format(" (limit {:g})", *value) : "";
    };
    const Tolerance& limits = comparison.tolerance;
    text += fmt::format("  relative L2 difference: {:.3g}{}\n  RMS difference: {:.3g}{}\n", difference->relative_l2(),
                        limit(limits.relative_l2), difference->rms(), limit(limits.rms));
    text += fmt::format("  largest difference: {:.3g}{} at ({}), {:.7g} against {:.7g}\n", difference->largest,
                        limit(limits.max_absolute), fmt::join(comparison.largest_at, ", "),
                        difference->largest_reference, difference->largest_value);
    text += fmt::format("  PSNR: {:.1f} dB{}\n  NaN or infinite: {} and {}\n", difference->psnr(),
                        limit(limits.min_psnr), difference->non_finite_references, difference->non_finite_values);
  }
  for (const std::string& failure : comparison.failures) text += fmt::format("  failed: {}\n", failure);
  return text;
}

std::string text_of(const Verification& verification) {
  std::string text;
  for (const Comparison& output : verification.outputs) text += text_of(output);
  return text + fmt::format("CPU {:.2f} s, {} {:.2f} s: speed-up {:.3g}\nThe backends {}.\n", verification.cpu_seconds,
                            verification.device, verification.gpu_seconds,
                            verification.cpu_seconds / verification.gpu_seconds,
                            verification.passed() ? "agree" : "DISAGREE");
}

std::string json_of(const Comparison& comparison) {
  Json report{{"format_version", format_version}, {"version", TWINVOX_VERSION}};
  report.update(fields_of(comparison));
  return json_text(report);
}

std::string json_of(const Verification& verification) {
  Json report{{"format_version", format_version},
              {"version", TWINVOX_VERSION},
              {"passed", verification.passed()},
              {"device", verification.device},
              {"cpu_seconds", verification.cpu_seconds},
              {"gpu_seconds", verification.gpu_seconds},
              {"speed_up", verification.cpu_seconds / verification.gpu_seconds},
              {"outputs", Json::array()}};
  for (const Comparison& output : verification.outputs) report["outputs"].push_back(fields_of(output));
  return json_text(report);
}

std::string junit_of(const std::string& suite, std::span<const Comparison> comparisons) {
  pugi::xml_document document;
  pugi::xml_node tests = document.append_child("testsuites").append_child("testsuite");
  tests.append_attribute("name") = suite.c_str();
  tests.append_attribute("tests") = comparisons.size();
  tests.append_attribute("failures") =
      std::ssize(comparisons) - std::ranges::count_if(comparisons, &Comparison::passed);
  tests.append_attribute("errors") = 0;
  for (const Comparison& comparison : comparisons) {
    pugi::xml_node test = tests.append_child("testcase");
    test.append_attribute("classname") = suite.c_str();
    test.append_attribute("name") = fit_for_xml(comparison.name).c_str();
    if (!comparison.passed()) {
      test.append_child("failure").append_attribute("message") =
          fit_for_xml(fmt::format("{}", fmt::join(comparison.failures, "; "))).c_str();
    }
    test.append_child("system-out").text() = fit_for_xml(text_of(comparison)).c_str();
  }
  std::ostringstream text;
  document.save(text, "  ");
  return text.str();
}

}  // namespace twinvox
