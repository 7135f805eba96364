"""The ends of a branching process, and each row's chance of reaching them."""
