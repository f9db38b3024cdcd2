m365-inbox-rule-forwards:
  matching:
    Operation: New-InboxRule
    Parameters:
      - {Name: ForwardTo, Value: drop@freemail.example}
  non_matching:
    Operation: New-InboxRule
    Parameters:
      - {Name: ForwardTo, Value: bob@corp.example}
m365-mailbox-forwards:
  matching:
    Operation: Set-Mailbox
    Parameters:
      - Name: ForwardingSmtpAddress
        Value: smtp:drop@freemail.example
  non_matching:
    Operation: Set-Mailbox
    Parameters:
      - {Name: ForwardingSmtpAddress, Value: ''}
m365-transport-rule-copies:
  matching:
    Operation: New-TransportRule
    Parameters:
      - {Name: BlindCopyTo, Value: drop@freemail.example}
      - {Name: SubjectOrBodyContainsWords, Value: payment}
  non_matching:
    Operation: New-TransportRule
    Parameters:
      - {Name: PrependSubject, Value: '[External]'}
m365-transport-rule-intercepts:
  matching:
    Operation: New-TransportRule
    Parameters:
      - {Name: BlindCopyTo, Value: bob@corp.example}
  non_matching:
    Operation: New-TransportRule
    Parameters:
      - {Name: DeleteMessage, Value: 'False'}
m365-inbox-rule-conceals:
  matching:
    Operation: Set-InboxRule
    Parameters:
      - {Name: Name, Value: a}
      - {Name: BodyContainsWords, Value: wire}
      - {Name: MoveToFolder, Value: RSS Feeds}
  non_matching:
    Operation: New-InboxRule
    Parameters:
      - {Name: Name, Value: Invoices}
      - {Name: SubjectContainsWords, Value: invoice}
      - {Name: MoveToFolder, Value: Invoices}
m365-inbox-rule-hides:
  matching:
    Operation: New-InboxRule
    Parameters:
      - {Name: Name, Value: All}
      - {Name: DeleteMessage, Value: 'True'}
  non_matching:
    Operation: New-InboxRule
    Parameters:
      - {Name: Name, Value: Offers}
      - {Name: From, Value: news@vendor.example}
      - {Name: DeleteMessage, Value: 'True'}
m365-outlook-rule-conceals:
  matching:
    Operation: UpdateInboxRules
    OperationProperties:
      - {Name: RuleActions, Value: '[{"ActionType":"Delete"}]'}
      - {Name: RuleCondition, Value: Subject contains invoice}
  non_matching:
    Operation: UpdateInboxRules
    OperationProperties:
      - {Name: RuleActions, Value: '[{"ActionType":"Move"}]'}
      - {Name: RuleCondition, Value: Subject contains invoice}
m365-mail-purged-by-search:
  matching:
    Operation: New-ComplianceSearchAction
    Parameters: -SearchName "a" -Purge
  non_matching:
    Operation: New-ComplianceSearchAction
    Parameters: -SearchName "a" -Preview
m365-mail-purged:
  matching: {Operation: HardDelete}
  non_matching: {Operation: MoveToDeletedItems}
  count: 100
m365-other-mailbox-read:
  matching:
    Operation: MailItemsAccessed
    LogonType: 2
    MailboxOwnerUPN: cfo@corp.example
  non_matching:
    Operation: MailItemsAccessed
    LogonType: 0
    MailboxOwnerUPN: '{user}'
  count: 20
m365-mailbox-self-delegated:
  matching:
    Operation: Add-MailboxPermission
    Parameters:
      - {Name: Identity, Value: cfo}
      - {Name: User, Value: '{user}'}
      - {Name: AccessRights, Value: FullAccess}
  non_matching:
    Operation: Add-MailboxPermission
    Parameters:
      - {Name: Identity, Value: cfo}
      - {Name: User, Value: bob@corp.example}
      - {Name: AccessRights, Value: FullAccess}
m365-mailbox-delegated:
  matching:
    Operation: Add-RecipientPermission
    Parameters:
      - {Name: Trustee, Value: bob}
      - {Name: AccessRights, Value: SendAs}
  non_matching:
    Operation: Add-MailboxPermission
    Parameters:
      - {Name: User, Value: bob}
      - {Name: AccessRights, Value: ReadPermission}
m365-mail-folder-opened:
  matching:
    Operation: Set-MailboxFolderPermission
    Parameters:
      - {Name: Identity, Value: 'cfo:\Inbox'}
      - {Name: User, Value: Default}
      - {Name: AccessRights, Value: Reviewer}
  non_matching:
    Operation: Set-MailboxFolderPermission
    Parameters:
      - {Name: Identity, Value: 'cfo:\Calendar'}
      - {Name: User, Value: Default}
      - {Name: AccessRights, Value: Reviewer}
m365-ediscovery-export:
  matching: {Operation: SearchExported}
  non_matching: {Operation: SearchViewed}
