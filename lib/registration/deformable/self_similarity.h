#pragma once

#include "registration/deformable/level_pair.h"

namespace twinvox::registration {

/// The distance between the descriptors of maths/self_similarity.h, for images of any two contrasts.
class SelfSimilarity final : public Dissimilarity {
 public:
  explicit SelfSimilarity(LevelPair& pair);

  double evaluate() override;

  const Descriptor* fixed() const { return fixed_.data(); }
  const Descriptor* moving() const { return moving_.data(); }

 private:
  LevelPair& pair_;
  Buffer<Descriptor> fixed_, moving_;
  Buffer<float> costs_;
};

}  // namespace twinvox::registration
