#include "apps/registration/chain.h"

#include "core/text.h"
#include "io/transform/warp_files.h"

namespace twinvox::cli {
namespace {

using registration::Warp;

constexpr size_t max_chain = 64;

/// One for all volumes, or the numbered files that `register` writes for a series.
std::vector<Path> transform_files(const Path& name, const Source& input, Findings& findings) {
  const auto numbered = [&](int64_t volume) { return numbered_for_volume(name, volume, input.volumes()); };
  if (input.volumes() == 1 || !std::filesystem::exists(numbered(0))) return {name};
  if (std::filesystem::exists(name)) {
    throw InputError("both {} and {} exist, and either could be meant for {}; remove or rename what is out of date",
                     name.string(), numbered(0).string(), input.name());
  }
  std::vector<Path> files;
  files.reserve(input.volumes());
  for (int64_t volume = 0; volume < input.volumes(); ++volume) files.push_back(numbered(volume));
  if (std::filesystem::exists(numbered(input.volumes()))) {
    throw InputError("there is a {}, but {} has only {} volumes; check that the transforms are its own",
                     numbered(input.volumes()).string(), input.name(), input.volumes());
  }
  findings.note("Transforms: {} to {}", files.front().string(), files.back().string());
  return files;
}

Warp open_warp(const Path& file, const TransformEnds& ends, Job& job) {
  if (names_field(file)) return open_field(file, job);
  job.inputs.push_back(file);
  return read_transform(file, ends);
}

/// ANTs chains the values of a repeated -t, and here the last wins.
void refuse_repeated_field(const std::string& earlier, const std::string& later) {
  if (names_field(earlier) || names_field(later))
    throw InputError("--transform takes one file; to apply several, give --chain {},{}", earlier, later);
}

std::vector<Path> chain_from(const Value& value) {
  const std::vector<std::string_view> names = words(value.text, ",");
  if (names.empty() || names.size() > max_chain)
    throw InputError("--chain takes from 1 to {} files, separated by commas", max_chain);
  return {names.begin(), names.end()};
}

}  // namespace

std::vector<Option> ChainOptions::options() {
  Binding single = input(transform_);
  single.check_repeat = refuse_repeated_field;
  return {
      {"-t, --transform FILE",
       "As register writes it (default none): ITK text, ANTs .mat or a displacement field, from output positions to "
       "input ones, or a FLIRT matrix from --input to --like. NAME.tfm also stands for NAME_0000.tfm and so on",
       single},
      {"--chain FILE,FILE...",
       "Several transforms in one resampling, in the order of ANTs: an output position goes through the first one "
       "first",
       parsed(chain_, chain_from, FileRole::input_list), repeats | added_later},
      {"--inverted N[,M...]", "Take the inverses of these files of --chain, counted from 1",
       integers(inverted_, max_chain, {1, max_chain}), repeats | added_later},
      {"--invert", "Go the other way: --input is in the fixed image's space, and --like is the moving image",
       turns_on(invert_)}};
}

void ChainOptions::check(const Arguments& arguments) const {
  arguments.refuse_both(&transform_, &chain_);
  arguments.refuse_without(&inverted_, &chain_);
  if (invert_ && !is_given()) throw InputError("--invert needs a --transform to invert");
  if (!inverted_.empty() && std::ranges::max(inverted_) > std::ssize(chain_))
    throw InputError("--inverted names file {}, and --chain has {}", std::ranges::max(inverted_), chain_.size());
}

std::vector<Warp> ChainOptions::open(const FileSource* input, const FileSource* like, Job& job) const {
  std::vector<Warp> warps;
  if (!transform_.empty()) {
    const bool may_be_numbered = input != nullptr && !names_field(transform_);
    for (const Path& file :
         may_be_numbered ? transform_files(transform_, *input, job.findings) : std::vector{transform_})
      warps.push_back(open_warp(file, invert_ ? TransformEnds{input, like} : TransformEnds{like, input}, job));
  } else {
    warps.emplace_back();
    for (int64_t place = 1; const Path& file : chain_) {
      const Warp link = open_warp(file, {}, job);
      warps.front() = warps.front().then(std::ranges::count(inverted_, place++) > 0 ? link.inverse() : link);
    }
  }
  for (Warp& warp : warps) warp = invert_ ? warp.inverse() : warp;
  return warps;
}

}  // namespace twinvox::cli
