version: v2
lint:
  use:
    - STANDARD
    - COMMENTS
  except:
    # The streams are links that carry frames both ways, not requests with responses.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
