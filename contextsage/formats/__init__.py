"""The formats that outlive a release and are not SQL, and the reader of OpenAI messages."""
