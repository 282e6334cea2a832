"""What lasts: the database, objects, trees, snapshots and the directories made from them."""
