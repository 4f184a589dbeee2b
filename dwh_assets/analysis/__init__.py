"""What a SELECT means: its inputs, its columns and what a change can affect. Nothing here opens a connection."""
