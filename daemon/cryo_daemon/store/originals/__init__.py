"""The sources' own rows and objects, and attachments. A search or a cold start never reads them."""
