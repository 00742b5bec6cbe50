# Create an app from this at https://api.slack.com/apps, and install it.
display_information:
  name: Pausedesk
  description: Posts requests for approval, and takes decisions on them.
features:
  bot_user:
    display_name: Pausedesk
oauth_config:
  scopes:
    bot:
      - chat:write
      - users:read
      - users:read.email
      # Optional. With these, a message whose posting got no reply is looked for before it is posted again.
      - channels:history
      - groups:history
settings:
  # To use slack.signing_secret, make this false and give the request_url.
  socket_mode_enabled: true
  interactivity:
    is_enabled: true
    # request_url: https://desk.example/hooks/slack
