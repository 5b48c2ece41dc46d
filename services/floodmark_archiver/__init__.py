"""The archiver: snapshots and indexes every step, answers recall, and keeps the store small."""
