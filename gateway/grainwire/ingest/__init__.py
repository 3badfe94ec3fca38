"""From a frame to a commit and its ack. Time, links and the store are handed in."""
