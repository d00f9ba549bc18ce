"""A worker's hold on the database: its connections, the notifications that it listens for, and its lease."""
