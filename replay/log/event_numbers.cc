#include "replay/log/event_numbers.h"

#include <algorithm>

namespace tally::replay {

void EventNumbers::add(uint64_t event, uint64_t calls) {
  if (calls != 0) with_calls_.push_back({event, number_of({event}) + calls});
}

uint64_t EventNumbers::number_of(EventPlace place) const {
  const auto later = std::ranges::lower_bound(with_calls_, place.event, {}, &Numbered::event);
  const Numbered earlier = later == with_calls_.begin() ? Numbered{} : *std::prev(later);
  const uint64_t first = earlier.number + (place.event - earlier.event);
  const bool has_calls = later != with_calls_.end() && later->event == place.event;
  return first + std::min(place.call, has_calls ? later->number - first : 0);
}

EventPlace EventNumbers::place_of(uint64_t number) const {
  const auto later = std::ranges::lower_bound(with_calls_, number, {}, &Numbered::number);
  const Numbered earlier = later == with_calls_.begin() ? Numbered{} : *std::prev(later);
  const uint64_t event = earlier.event + (number - earlier.number);
  if (later == with_calls_.end() || event < later->event) return {event};
  return {later->event, number == later->number ? EventPlace::itself : number - number_of({later->event, 0})};
}

}  // namespace tally::replay
