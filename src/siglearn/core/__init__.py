"""What every package stands on. Nothing here is public."""
