"""The pipes that frames come through. They are trusted with nothing."""
