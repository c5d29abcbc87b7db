#include "report/page.h"

#include <array>
#include <cctype>
#include <cmath>

#include "io/file/json.h"

namespace twinvox::report {
namespace {

constexpr const char* style_sheet = R"(
:root{color-scheme:light dark;--page:#f5f6f8;--card:#fff;--ink:#1b2330;--faint:#5d6878;--rule:#dfe3e9;
--good:#17753f;--doubtful:#9a5b00;--bad:#bb2424;--c0:#1f6fc4;--c1:#d9661a;--c2:#1d9470;--c3:#9257c4}
@media(prefers-color-scheme:dark){:root{--page:#12161c;--card:#1b212a;--ink:#e3e8ef;--faint:#98a3b3;--rule:#303947;
--good:#5fcf8d;--doubtful:#efb454;--bad:#ff8080;--c0:#62a9f5;--c1:#f59a56;--c2:#4ccba3;--c3:#bf93ea}}
*{box-sizing:border-box}
body{margin:0 auto;max-width:1180px;padding:32px 24px;background:var(--page);color:var(--ink);
font:15px/1.5 system-ui,"Segoe UI",Roboto,"Helvetica Neue",sans-serif}
h1{margin:0 0 20px;font-size:28px;line-height:1.2;overflow-wrap:anywhere}
h2{margin:36px 0 10px;font-size:20px}h2+p{margin:-6px 0 14px;max-width:80ch}h3{margin:0 0 8px;font-size:14px}
h2+p,figcaption,footer,th,.tile span,.legend,.scale{color:var(--faint)}
figcaption,footer,th,.tile span,.legend,.scale{font-size:13px}footer{margin-top:36px}figcaption{margin-top:8px}
a{color:var(--c0)}code{font:13px/1.5 ui-monospace,Menlo,Consolas,monospace;overflow-wrap:anywhere}
.kind{margin:0 0 4px;color:var(--c0);font-size:13px;font-weight:600;letter-spacing:.06em;text-transform:uppercase}
.tiles,.columns{display:grid;gap:12px;margin-bottom:12px}
.tiles{grid-template-columns:repeat(auto-fit,minmax(165px,1fr))}
.columns{grid-template-columns:repeat(auto-fill,minmax(min(420px,100%),1fr))}.columns>*{margin:0}
.tile,figure,.sheet{background:var(--card);border:1px solid var(--rule);border-radius:8px;padding:12px 16px}
figure,.sheet{margin:0 0 12px;break-inside:avoid}.sheet{padding:4px 8px;overflow-x:auto}
.tile span,.tile b{display:block}.tile b{font-size:20px;font-weight:600}
.good{color:var(--good)}.doubtful{color:var(--doubtful)}.bad{color:var(--bad)}
.notice,.badge,td.doubtful,td.bad{background:color-mix(in srgb,currentColor 11%,transparent)}
.notice{margin:0 0 12px;padding:10px 16px;border-radius:8px;overflow-wrap:anywhere}
.badge{padding:2px 9px;border-radius:11px;font-size:13px;font-weight:600;white-space:nowrap}
table{width:100%;border-collapse:collapse;font-size:14px}
th,td{padding:7px 10px;text-align:left;vertical-align:top}th{font-weight:600;vertical-align:bottom}
td{border-top:1px solid var(--rule);max-width:75ch;overflow-wrap:break-word}td.doubtful,td.bad{font-weight:600}
.number{text-align:right;font-variant-numeric:tabular-nums}td.number{white-space:nowrap}ul{margin:0;padding-left:18px}
svg{display:block;width:100%;overflow:visible}svg text{fill:var(--faint);font-size:12px}
svg .grid{stroke:var(--rule)}svg polyline{fill:none;stroke-width:1.6;stroke-linejoin:round}
.legend{display:flex;flex-wrap:wrap;gap:0 16px}
.legend i{display:inline-block;width:14px;height:3px;margin-right:6px;vertical-align:middle}
.views{display:flex;gap:6px;align-items:center;justify-content:center;padding:6px;border-radius:4px;background:#000}
.views div{position:relative;min-width:0}.views img{display:block;width:100%}
.views span{position:absolute;top:2px;left:4px;padding:0 4px;border-radius:3px;background:#0009;color:#ddd;font-size:11px}
svg image{image-rendering:pixelated}.facts td{border:0}.facts th{width:11em;vertical-align:top}
.scale{display:flex;gap:8px;align-items:center;justify-content:flex-end;margin-top:6px}
.scale i{width:140px;height:9px;border:1px solid var(--rule);border-radius:2px}
)";

const char* class_of(Tone tone) { return std::array{"plain", "good", "doubtful", "bad"}[static_cast<int>(tone)]; }

std::string mark_of(Slot slot) { return fmt::format("<!--slot {}-->", static_cast<int>(slot)); }

Html empty_slot(Slot slot) { return {mark_of(slot) + mark_of(slot)}; }

}  // namespace

std::string escaped(std::string_view text) {
  std::string safe;
  for (const unsigned char letter : valid_utf8(text)) {
    if (std::string_view("&<>\"'").find(letter) != std::string_view::npos) {
      safe += fmt::format("&#{};", static_cast<int>(letter));
    } else {
      safe += std::iscntrl(letter) != 0 && letter != '\n' ? '?' : letter;
    }
  }
  return safe;
}

std::string rounded(double value) {
  const bool is_whole = (value == std::floor(value) || std::abs(value) >= 100) && std::abs(value) < 1e15;
  return is_whole ? fmt::format("{:.0f}", value + 0.0) : fmt::format("{:.3g}", value);
}

void Page::tiles(const std::vector<Tile>& tiles) {
  for (const Tile& tile : tiles) {
    tiles_ += html("<div class=tile><span>{}</span><b class={}>{}</b><span>{}</span></div>\n", tile.label,
                   class_of(tile.tone), tile.value, tile.remark);
  }
}

void Page::section(const std::string& heading, const std::string& explanation) {
  add(html("<h2>{}</h2>\n", heading));
  if (!explanation.empty()) add(html("<p>{}</p>\n", explanation));
}

void Page::columns(const std::vector<Html>& parts) {
  Html all;
  for (const Html& part : parts) all += part;
  add(html("<div class=columns>\n{}</div>\n", all));
}

std::string Page::text() const {
  return html(R"(<!DOCTYPE html>
<html lang=en>
<head>
<meta charset=utf-8>
<meta name=viewport content="width=device-width, initial-scale=1">
<meta http-equiv=Content-Security-Policy content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{1}: {0}</title>
<style>{2}</style>
</head>
<body>
<p class=kind>{0}</p>
<h1>{1}</h1>
<div class=tiles>
{3}</div>
{4}
{5}{6}
<footer>twinvox {7}</footer>
</body>
</html>
)",
              kind_, title_, Html{style_sheet}, tiles_, empty_slot(Slot::warnings), body_, empty_slot(Slot::run),
              TWINVOX_VERSION)
      .markup;
}

void fill_slot(std::string& page, Slot slot, const Html& content) {
  const std::string mark = mark_of(slot);
  const size_t start = page.find(mark) + mark.size(), end = page.rfind(mark);
  if (end != std::string::npos) page.replace(start, end - start, content.markup);
}

Html card(const std::string& title, const Html& content, const std::string& caption) {
  return html("<figure>{}{}{}</figure>\n", title.empty() ? Html() : html("<h3>{}</h3>", title), content,
              caption.empty() ? Html() : html("<figcaption>{}</figcaption>", caption));
}

Html notice(const std::string& text, Tone tone) { return html("<p class='notice {}'>{}</p>\n", class_of(tone), text); }

Html badge(const std::string& text, Tone tone) {
  return html("<span class='badge {}'>{}</span>", class_of(tone), text);
}

Html bullets(const std::vector<std::string>& lines) {
  Html items;
  for (const std::string& line : lines) items += html("<li>{}</li>", line);
  return html("<ul>{}</ul>", items);
}

Html cell(const Html& content) { return html("<td>{}</td>", content); }

Html cell(const std::string& text) { return html("<td>{}</td>", text); }

Html number_cell(double value, Tone tone) {
  return html("<td class='number {}'>{}</td>", class_of(tone), rounded(value));
}

Html table(const std::vector<std::string>& headings, const std::vector<Html>& rows, size_t first_number) {
  Html head, body;
  for (size_t column = 0; column < headings.size(); ++column)
    head += html(column < first_number ? "<th>{}</th>" : "<th class=number>{}</th>", headings[column]);
  for (const Html& row : rows) body += html("<tr>{}</tr>\n", row);
  return html("<div class=sheet><table><thead><tr>{}</tr></thead><tbody>\n{}</tbody></table></div>\n", head, body);
}

}  // namespace twinvox::report
