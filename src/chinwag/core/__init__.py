"""The session, its loop, and the protocols through which the other folders meet."""
