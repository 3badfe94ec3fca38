"""ROS 2 bags, in and out. `from_bag.py` and `as_bag.py` are where each way begins."""
